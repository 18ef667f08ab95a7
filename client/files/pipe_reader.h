/*
 * Reads by position from a descriptor that gives each byte once, in order. The readers of headers
 * step back a little, so it remembers the latest bytes until it is told that the header is over.
 */
#pragma once

#include "src/base/error.h"

struct pipe_reader;

/* It borrows @fd. */
int pipe_reader_new(int fd, struct pipe_reader **readerp, struct error *error);
void pipe_reader_free(struct pipe_reader *reader);

/*
 * Gives how many bytes it has read: fewer than @n_bytes only at the end. @position skips no byte.
 * One thread reads at a time.
 */
int64_t pipe_reader_read(struct pipe_reader *reader, int64_t position, void *buffer,
                         int64_t n_bytes, struct error *error);

/* -1 until a read has met the end. */
int64_t pipe_reader_size(const struct pipe_reader *reader);

/* The bytes that arrive from now on are read only once. */
void pipe_reader_end_header(struct pipe_reader *reader);
