/*
 * Plain copies of bytes between a GPU and the host. Storages that lie side by side on both go in
 * one transfer.
 */
#pragma once

#include "daemon/memory/heap.h"

struct run_end {
	struct device *device;
	uintptr_t address;
};

static inline struct run_end run_end_at(struct range range, uint64_t offset)
{
	return (struct run_end){ range.segment->heap->device, range_address(range) + offset };
}

/* Whether @next starts where the storages that take @n_bytes from @first on end. */
static inline bool range_follows(struct range first, uint64_t n_bytes, struct range next)
{
	return next.segment == first.segment &&
	       next.offset == first.offset + align_up(n_bytes, RANGE_ALIGNMENT);
}

/* On the GPU's worker. It is done after execute_wait(), which even a failure needs. */
int run_queue(struct stream *stream, struct run_end dst, struct run_end src, uint64_t n_bytes,
              struct error *error);
