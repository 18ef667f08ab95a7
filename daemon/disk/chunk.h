/*
 * Storages go to and from files in chunks: one block of a large storage, or small ones that lie
 * side by side both in memory and in the file. These calls are for the disk's threads.
 */
#pragma once

#include "daemon/disk/index.h"

/* It is the unit of checksums too. */
#define CHUNK_BYTES (512 * KIB)

enum piece_state {
	PIECE_DONE,    /* it is as in its file, or has no bytes */
	PIECE_DOUBTED, /* it is in a file, and may have changed since */
	PIECE_DUE,     /* it is to be written, or read */
};

/* One storage. */
struct piece {
	struct range range;
	uint64_t n_bytes;
	struct index_row row;
	_Atomic uint64_t checksum; /* of its chunks so far */
	enum piece_state state;
};

struct chunk {
	struct piece *first;
	size_t count;
	uint64_t start; /* in the first */
	uint64_t n_bytes;
};

/* Goes through the pieces that are in one state. */
struct chunk_cursor {
	struct piece *next, *end;
	enum piece_state state;
	uint64_t start;
};

/* Returns false at the end. */
bool chunk_next(struct chunk_cursor *cursor, struct chunk *chunk);

static inline uint64_t chunk_file_offset(const struct chunk *chunk)
{
	return chunk->first->row.offset + chunk->start;
}

/* Its bytes, or NULL if they are on a GPU. */
char *chunk_on_host(const struct chunk *chunk);
/* Between its memory, wherever that is, and a buffer on @host. */
int chunk_copy_out(const struct chunk *chunk, struct device *host, char *buffer,
                   struct error *error);
int chunk_copy_in(const struct chunk *chunk, struct device *host, const char *buffer,
                  struct error *error);

/* Adds @bytes to its pieces' checksums, and zeroes what lies between them. */
void chunk_sum(const struct chunk *chunk, char *bytes);
