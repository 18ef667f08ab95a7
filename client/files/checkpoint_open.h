/* Finds what a path stands for: a file, a pipe, an index of shards, or a model's folder. */
#pragma once

#include "client/files/checkpoint.h"
#include "client/files/meter.h"

/* Reads the headers. @variant may be NULL. Deinitialise the checkpoint whatever the result. */
int checkpoint_open(struct checkpoint *checkpoint, const char *path, const char *variant,
                    struct meter *meter, struct error *error);
/* The same for one file, on a descriptor that stays the caller's. */
int checkpoint_open_fd(struct checkpoint *checkpoint, int fd, struct error *error);
