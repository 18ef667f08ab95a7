/* Where a save's bytes go: into a new file that takes a path when complete, or down a descriptor.
 */
#pragma once

#include <stdbool.h>

#include "client/files/replacement.h"

/* Zeroed, it can be deinitialised. */
struct sink {
	struct replacement *file; /* or else the bytes go to fd */
	int fd;
	bool owns_fd;
};

/* For @n_bytes in all. A pipe is written in place, once it has a reader. @path must outlive it. */
int sink_open(struct sink *sink, const char *path, int64_t n_bytes, struct error *error);
int sink_borrow(struct sink *sink, int fd, struct error *error);
void sink_deinit(struct sink *sink);

/* These are as a replacement's. A descriptor has nothing to flush or to commit. */
int sink_append(struct sink *sink, const void *bytes, size_t n_bytes, struct error *error);
int sink_flush(struct sink *sink, struct error *error);
int sink_commit(struct sink *sink, struct error *error);
