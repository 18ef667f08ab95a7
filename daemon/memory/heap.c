#include "daemon/memory/heap.h"

#include <stdlib.h>
#include <utlist.h>

/* In the bin of the wanted size, ranges may be too small. Only this many of them are tried. */
#define NEAR_FITS_TRIED 8

static unsigned bin_of(uint64_t n_bytes)
{
	unsigned top_bit = 63 - (unsigned)__builtin_clzll(n_bytes);

	return 4 * (top_bit - 8) + (n_bytes >> (top_bit - 2) & 3);
}

static void bin_add(struct range *range)
{
	if (range->segment->offered)
		DL_PREPEND2(range->segment->heap->bins[bin_of(range->n_bytes)], range, bin_prev,
		            bin_next);
}

static void bin_remove(struct range *range)
{
	if (range->segment->offered)
		DL_DELETE2(range->segment->heap->bins[bin_of(range->n_bytes)], range, bin_prev,
		           bin_next);
}

int heap_tile(struct segment *segment, uint64_t n_bytes, struct error *error)
{
	struct range *range = malloc(sizeof(*range));

	if (!range)
		return error_no_memory(error);

	*range = (struct range){ .segment = segment, .n_bytes = n_bytes };
	DL_APPEND(segment->ranges, range);
	return 0;
}

void heap_untile(struct segment *segment)
{
	free(segment->ranges);
	segment->ranges = NULL;
}

void heap_set_offered(struct segment *segment, bool offered)
{
	struct range *range;

	if (segment->offered == offered)
		return;

	segment->offered = true;
	DL_FOREACH(segment->ranges, range)
		if (!range->taken)
			(offered ? bin_add : bin_remove)(range);
	segment->offered = offered;
}

struct range *heap_find(struct heap *heap, uint64_t n_bytes)
{
	unsigned bin = bin_of(align_up(n_bytes, RANGE_ALIGNMENT));
	struct range *range = heap->bins[bin];

	for (unsigned i = 0; range && i < NEAR_FITS_TRIED; i++, range = range->bin_next)
		if (range->n_bytes >= n_bytes)
			return range;
	while (++bin < HEAP_BINS)
		if (heap->bins[bin])
			return heap->bins[bin];
	return NULL;
}

int heap_split(struct range *range, uint64_t n_bytes, struct range **restp, struct error *error)
{
	uint64_t n_kept = align_up(n_bytes, RANGE_ALIGNMENT);
	struct range *rest = malloc(sizeof(*rest));

	if (!rest)
		return error_no_memory(error);

	*rest = (struct range){ .segment = range->segment,
		                .offset = range->offset + n_kept,
		                .n_bytes = range->n_bytes - n_kept,
		                .taken = true };
	DL_APPEND_ELEM(range->segment->ranges, range, rest);
	range->n_bytes = n_kept;
	*restp = rest;
	return 0;
}

int heap_take(struct range *range, uint64_t n_bytes, struct error *error)
{
	struct range *rest = NULL;

	bin_remove(range);
	if (align_up(n_bytes, RANGE_ALIGNMENT) < range->n_bytes &&
	    heap_split(range, n_bytes, &rest, error) < 0) {
		bin_add(range);
		return -1;
	}

	range->taken = true;
	if (rest)
		heap_give_back(rest);
	return 0;
}

static void absorb(struct range *range, struct range *neighbour)
{
	bin_remove(neighbour);
	range->offset = MIN(range->offset, neighbour->offset);
	range->n_bytes += neighbour->n_bytes;
	DL_DELETE(range->segment->ranges, neighbour);
	free(neighbour);
}

bool heap_give_back(struct range *range)
{
	struct segment *segment = range->segment;

	if (segment->use == SEGMENT_RESTORED) {
		DL_DELETE(segment->ranges, range);
		free(range);
		return !segment->ranges;
	}

	if (range->next && !range->next->taken)
		absorb(range, range->next);
	if (range->offset > 0 && !range->prev->taken)
		absorb(range, range->prev);

	range->taken = false;
	bin_add(range);
	return range->offset == 0 && !range->next;
}
