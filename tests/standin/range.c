#include "tests/standin/range.h"

#include <inttypes.h>
#include <search.h>
#include <unistd.h>

#define FIRST_ADDRESS (UINT64_C(1) << 55)

static void *ranges;

/* Ranges that overlap are equal, so a search finds whichever one holds an address. */
static int compare(const void *left, const void *right)
{
	const struct range *a = left;
	const struct range *b = right;

	if (a->address < b->address)
		return b->address - a->address < a->n_bytes ? 0 : -1;
	return a->address - b->address < b->n_bytes ? 0 : 1;
}

uint64_t range_choose_address(size_t n_bytes, size_t alignment)
{
	static uint64_t next;
	uint64_t address;

	if (!next)
		next = FIRST_ADDRESS + ((uint64_t)getpid() << 32);
	address = align_up(next, MAX(alignment, GRANULARITY));
	next = address + n_bytes + GRANULARITY;
	return address;
}

struct range *range_new(enum object_kind kind, uint64_t address, size_t n_bytes,
                        struct block *block)
{
	struct range *range = object_new(kind, sizeof(*range));

	range->address = address;
	range->n_bytes = n_bytes;
	range->block = block;
	if (!tsearch(range, &ranges, compare))
		standin_abort("out of host memory");
	return range;
}

void range_free(struct range *range)
{
	tdelete(range, &ranges, compare);
	block_unref(range->block);
	object_free(range);
}

struct range *range_overlapping(uint64_t address, size_t n_bytes)
{
	struct range key = { .address = address, .n_bytes = n_bytes };
	struct range **node = tfind(&key, &ranges, compare);

	return node ? *node : NULL;
}

struct range *range_starting_at(uint64_t address, enum object_kind kind)
{
	struct range *range = range_overlapping(address, 1);

	return range && range->address == address && range->object.kind == kind ? range : NULL;
}

static bool allows(const struct range *range, CUcontext gpu, bool writing)
{
	CUmemAccess_flags access = range->access[gpu->physical];

	if (range->object.kind == OBJECT_MAPPING || range->object.kind == OBJECT_REGISTERED)
		return writing ? access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE
		               : access != CU_MEM_ACCESS_FLAGS_PROT_NONE;
	return !range->block || range->object.context == gpu ||
	       (range->object.kind == OBJECT_ALLOCATION && gpu->reaches_peer);
}

struct range *range_accessible(CUcontext gpu, uint64_t address, size_t n_bytes, bool writing)
{
	struct range *range = range_overlapping(address, 1);

	if (!range || n_bytes > range->address + range->n_bytes - address)
		return NULL;
	return allows(range, gpu, writing) ? range : NULL;
}

char *range_bytes(const struct range *range, uint64_t address)
{
	if (!range->block)
		return (char *)(uintptr_t)address;

	block_prepare(range->block);
	return range->block->bytes + (address - range->address);
}

struct range *range_reach(CUcontext gpu, uint64_t address, size_t n_bytes, bool writing)
{
	struct range *range = range_accessible(gpu, address, n_bytes, writing);

	if (!range)
		standin_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "illegal %s of %zu bytes at %#" PRIx64,
		              writing ? "write" : "read", n_bytes, address);
	return range;
}

char *range_reach_bytes(CUcontext gpu, uint64_t address, size_t n_bytes, bool writing)
{
	struct range *range = range_reach(gpu, address, n_bytes, writing);

	return range ? range_bytes(range, address) : NULL;
}
