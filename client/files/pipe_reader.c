#include "client/files/pipe_reader.h"

#include <assert.h>
#include <stdlib.h>

#include "client/files/descriptor.h"

#define RING_BYTES (512 * KIB)

struct pipe_reader {
	int fd;
	int64_t n_arrived_bytes;
	bool has_ended;
	bool is_past_header;
	int64_t ring_end; /* the position after the last byte that it remembers */
	char ring[RING_BYTES];
};

int pipe_reader_new(int fd, struct pipe_reader **readerp, struct error *error)
{
	struct pipe_reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return error_no_memory(error);

	reader->fd = fd;
	descriptor_enlarge(fd);
	*readerp = reader;
	return 0;
}

void pipe_reader_free(struct pipe_reader *reader)
{
	free(reader);
}

static int64_t read_next(struct pipe_reader *reader, char *bytes, int64_t n_bytes,
                         struct error *error)
{
	int64_t n_read = reader->has_ended ? 0 : descriptor_read(reader->fd, bytes, n_bytes, error);

	if (n_read < 0)
		return -1;

	reader->has_ended |= n_read < n_bytes;
	reader->n_arrived_bytes += n_read;
	for (int64_t i = 0; !reader->is_past_header && i < n_read; i++)
		reader->ring[reader->ring_end++ % RING_BYTES] = bytes[i];
	return n_read;
}

int64_t pipe_reader_read(struct pipe_reader *reader, int64_t position, void *buffer,
                         int64_t n_bytes, struct error *error)
{
	int64_t n_old = MIN(MAX(reader->ring_end - position, 0), n_bytes);
	char *bytes = buffer;
	int64_t n_new;

	/* Only a parser that ran out of memory goes so far back, to try a long string again. */
	if (position < reader->ring_end - RING_BYTES)
		return error_no_memory(error);
	for (int64_t i = 0; i < n_old; i++)
		bytes[i] = reader->ring[(position + i) % RING_BYTES];
	if (n_old == n_bytes)
		return n_bytes;

	assert(position + n_old == reader->n_arrived_bytes);
	n_new = read_next(reader, bytes + n_old, n_bytes - n_old, error);
	return n_new < 0 ? -1 : n_old + n_new;
}

int64_t pipe_reader_size(const struct pipe_reader *reader)
{
	return reader->has_ended ? reader->n_arrived_bytes : -1;
}

void pipe_reader_end_header(struct pipe_reader *reader)
{
	reader->is_past_header = true;
}
