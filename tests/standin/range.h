/*
 * The process's unified address space. GPU addresses are ones that no host can map, so touching one
 * faults; they start at a place that depends on the process, and are never used twice.
 */
#pragma once

#include "tests/standin/block.h"

struct range {
	struct object object;
	uint64_t address;
	size_t n_bytes;
	struct block *block;              /* NULL for pinned and managed memory */
	CUmemAccess_flags access[N_GPUS]; /* if mapped or registered, by physical GPU */
};

/* Unused GPU addresses, with a gap on either side. */
uint64_t range_choose_address(size_t n_bytes, size_t alignment);

/* Takes the reference to @block. The addresses must be in no other range. */
struct range *range_new(enum object_kind kind, uint64_t address, size_t n_bytes,
                        struct block *block);
void range_free(struct range *range);

/* Each returns NULL if there is none. */
struct range *range_overlapping(uint64_t address, size_t n_bytes);
struct range *range_starting_at(uint64_t address, enum object_kind kind);
/* The range that holds all these bytes, if @gpu may use it so. */
struct range *range_accessible(CUcontext gpu, uint64_t address, size_t n_bytes, bool writing);

/* Where an address in @range really is. */
char *range_bytes(const struct range *range, uint64_t address);

/* For work that is running: the accessible range, or its bytes. NULL comes with a sticky error. */
struct range *range_reach(CUcontext gpu, uint64_t address, size_t n_bytes, bool writing);
char *range_reach_bytes(CUcontext gpu, uint64_t address, size_t n_bytes, bool writing);
