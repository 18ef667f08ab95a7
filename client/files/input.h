/* A file to load. It is read and never mapped, so that one that shrinks is an error, not SIGBUS. */
#pragma once

#include "src/base/error.h"

struct input {
	int fd;
	int64_t n_bytes; /* when it was opened; never 0 */
	struct timespec modified;
};

/* Enough of a file to tell what it is, with zeros after it. */
struct input_start {
	char bytes[256];
	int64_t n_bytes;
};

int input_open(struct input *input, const char *path, struct error *error);
void input_close(struct input *input);

/* Reads all @n_bytes, or fails. */
int input_read(const struct input *input, int64_t position, void *buffer, int64_t n_bytes,
               struct error *error);
int input_read_start(const struct input *input, struct input_start *start, struct error *error);

/* Fails if the file's size or its time of modification has changed since it was opened. */
int input_check_unchanged(const struct input *input, struct error *error);
