/*
 * What a path holds: one file, or the shards that an index names, as one list of tensors. The files
 * stay open, so that their bytes are those of the headers that were checked.
 */
#pragma once

#include "client/files/config.h"
#include "client/files/format.h"
#include "client/files/meter.h"

struct checkpoint_file {
	struct input input;
	char *name; /* for errors; NULL if it is the very path that the caller gave */
};

/* Zeroed, it is empty. */
struct checkpoint {
	struct contents contents;
	struct checkpoint_file *files;
	size_t n_files;
	char *path;         /* of the index, or of the only file; NULL for a descriptor */
	struct input index; /* closed; zeroed if there is none */
	struct config config;
};

void checkpoint_deinit(struct checkpoint *checkpoint);

/* Reads whole elements of a tensor from its byte @offset on, in this machine's byte order. */
int checkpoint_read(const struct checkpoint *checkpoint, const struct stored_tensor *tensor,
                    int64_t offset, void *buffer, int64_t n_bytes, struct error *error);

/* Then its tensors can be read only once, in the order of their bytes, by one thread. */
bool checkpoint_is_pipe(const struct checkpoint *checkpoint);

/* input_finish() for each file. */
int checkpoint_finish(const struct checkpoint *checkpoint, struct error *error);

/* Opens another file, as the checkpoint's last. @name may be NULL. */
int checkpoint_add_file(struct checkpoint *checkpoint, const char *path, const char *name,
                        struct error *error);
/* The same, but the caller opens its input. */
int checkpoint_add_input(struct checkpoint *checkpoint, const char *name, struct error *error);
