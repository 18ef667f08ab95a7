/* A block is one allocation of a GPU's physical memory, which is really shared host memory. */
#pragma once

#include "tests/standin/standin.h"

struct block {
	unsigned n_refs;
	unsigned n_uses; /* by unfinished work */
	CUcontext gpu;
	size_t n_bytes;
	char *bytes;
	struct block_header *header;
	bool imported;
	int segment;      /* of System V shared memory, or -1 for a memfd */
	void *membership; /* what counts this process among a named block's importers */
};

/* What a CUipcMemHandle holds. */
struct block_name {
	int segment;
	uint64_t serial;
};

/* For VMM. The caller owns the descriptor, and the block keeps none. */
CUresult block_new_with_descriptor(CUcontext gpu, size_t n_bytes, struct block **blockp, int *fdp);
CUresult block_open_descriptor(int fd, struct block **blockp);
void block_make_rdma_capable(struct block *block);
bool block_is_rdma_capable(const struct block *block);

/* For IPC handles. */
CUresult block_new_with_name(CUcontext gpu, size_t n_bytes, struct block **blockp);
CUresult block_open_name(struct block_name name, struct block **blockp);
struct block_name block_get_name(const struct block *block);
/* How many other live processes have a named block open. */
unsigned block_count_importers(const struct block *block);

struct block *block_ref(struct block *block);
void block_unref(struct block *block);

/* A reference for unfinished work. A forked child inherits only the blocks that have one. */
struct block *block_begin_use(struct block *block);
void block_end_use(struct block *block);

/* Call before touching the bytes: poisons those that nothing has set yet. */
void block_prepare(struct block *block);
void block_fill(struct block *block, size_t offset, unsigned char value, size_t n_bytes);
