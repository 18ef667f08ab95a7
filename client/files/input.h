/*
 * A file to load. It is read and never mapped, so that one that shrinks is an error, not SIGBUS.
 * It may come through a pipe, which here is any descriptor that is read once and in order. A pipe's
 * size shows only at its end, so what a header claims is checked as the bytes arrive.
 */
#pragma once

#include "client/files/pipe_reader.h"

/* What a header says of its file's size. */
enum input_claim {
	INPUT_HEADER_NEEDS,
	INPUT_HAS_AT_LEAST,
	INPUT_HAS_EXACTLY,
};

struct input {
	int fd;
	int64_t n_bytes; /* when it was opened, and never 0; for a pipe, the last claim's */
	struct timespec modified;
	struct pipe_reader *pipe; /* NULL for a regular file */
	enum input_claim claim;   /* the last one on a pipe */
};

/* Enough of a file to tell what it is, with zeros after it. */
struct input_start {
	char bytes[256];
	int64_t n_bytes;
};

/* Takes only a regular file. */
int input_open(struct input *input, const char *path, struct error *error);
int input_open_pipe(struct input *input, const char *path, struct error *error);
/* Reads a duplicate of @fd: as a regular file if it is at the start of one, and else as a pipe. */
int input_open_fd(struct input *input, int fd, struct error *error);
void input_close(struct input *input);

/* Reads all @n_bytes, or fails. */
int input_read(const struct input *input, int64_t position, void *buffer, int64_t n_bytes,
               struct error *error);
int input_read_start(const struct input *input, struct input_start *start, struct error *error);

/* Fails if the file's size belies the claim. Of a pipe, a later call may find that out. */
int input_expect(struct input *input, enum input_claim claim, int64_t n_bytes, struct error *error);

/*
 * After the last read: fails if a file's size or its time of modification has changed since it was
 * opened, or if a pipe has more bytes than it should.
 */
int input_finish(const struct input *input, struct error *error);
