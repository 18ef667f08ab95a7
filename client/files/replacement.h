/* A new file that takes a path only once it is complete, so that the old one is never harmed. */
#pragma once

#include "src/base/error.h"

struct replacement;

/* Reserves @n_bytes, so that a full disk is an error at once. @path must outlive the result. */
int replacement_new(const char *path, int64_t n_bytes, struct replacement **replacementp,
                    struct error *error);

/* Discards the file, unless it was committed. */
void replacement_free(struct replacement *replacement);

int replacement_append(struct replacement *replacement, const void *bytes, size_t n_bytes,
                       struct error *error);

/* Flush before the commit, or a power cut could keep the new name and lose the bytes. */
int replacement_flush(struct replacement *replacement, struct error *error);
int replacement_commit(struct replacement *replacement, struct error *error);
