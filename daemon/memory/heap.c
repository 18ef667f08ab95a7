#include "daemon/memory/heap.h"

#include <search.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/work/pool.h"

/* In the bin of the wanted size, gaps may be too small. Only this many of them are tried. */
#define NEAR_FITS_TRIED 8

static unsigned bin_of(uint64_t n_bytes)
{
	unsigned top_bit = 63 - (unsigned)__builtin_clzll(n_bytes);

	return 4 * (top_bit - 8) + (n_bytes >> (top_bit - 2) & 3);
}

static struct hole whole_pages(const struct gap *gap)
{
	uint64_t page_bytes = gap->segment->heap->device->page_bytes;
	uint64_t begin = align_up(gap->offset, MAX(page_bytes, 1));
	uint64_t end = (gap->offset + gap->n_bytes) & ~(page_bytes - 1);

	return (struct hole){ begin, MAX(end, begin) - begin };
}

static void shelve(struct gap *gap)
{
	struct segment *segment = gap->segment;
	unsigned bin = bin_of(gap->n_bytes);

	if (segment->is_offered && !segment->shelves[bin].gaps)
		DL_PREPEND(segment->heap->bins[bin], &segment->shelves[bin]);
	DL_PREPEND2(segment->shelves[bin].gaps, gap, shelf_prev, shelf_next);
}

static void unshelve(struct gap *gap)
{
	struct segment *segment = gap->segment;
	unsigned bin = bin_of(gap->n_bytes);

	DL_DELETE2(segment->shelves[bin].gaps, gap, shelf_prev, shelf_next);
	if (segment->is_offered && !segment->shelves[bin].gaps)
		DL_DELETE(segment->heap->bins[bin], &segment->shelves[bin]);
}

/* A gap leaves the lists that depend on its size before that changes, and enters them after. */
static void enter_lists(struct gap *gap)
{
	if (gap->segment->shelves)
		shelve(gap);
	if (whole_pages(gap).n_bytes > gap->n_discarded_bytes)
		DL_APPEND2(gap->segment->discardable, gap, discardable_prev, discardable_next);
}

static void leave_lists(struct gap *gap)
{
	if (gap->segment->shelves)
		unshelve(gap);
	if (gap->discardable_prev)
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list
		DL_DELETE2(gap->segment->discardable, gap, discardable_prev, discardable_next);
	gap->discardable_prev = NULL;
}

/* Those that overlap are equal. */
static int compare_gaps(const void *left, const void *right)
{
	const struct gap *a = left, *b = right;

	return (a->offset >= b->offset + b->n_bytes) - (a->offset + a->n_bytes <= b->offset);
}

static struct gap *gap_at(const struct segment *segment, uint64_t offset)
{
	struct gap **found = tfind(&(struct gap){ .offset = offset, .n_bytes = 1 },
	                           &segment->gap_tree, compare_gaps);

	return found ? *found : NULL;
}

static bool gap_add(struct segment *segment, uint64_t offset, uint64_t n_bytes)
{
	struct gap *gap = pool_allocate(sizeof(*gap));

	if (gap)
		*gap = (struct gap){ .segment = segment, .offset = offset, .n_bytes = n_bytes };
	if (!gap || !tsearch(gap, &segment->gap_tree, compare_gaps)) {
		pool_free(gap);
		return false;
	}
	DL_APPEND(segment->gaps, gap);
	enter_lists(gap);
	return true;
}

/* It keeps its place among the others. With no bytes left, it is freed. */
static void gap_resize(struct gap *gap, uint64_t offset, uint64_t n_bytes)
{
	leave_lists(gap);
	if (n_bytes == 0) {
		tdelete(gap, &gap->segment->gap_tree, compare_gaps);
		DL_DELETE(gap->segment->gaps, gap);
		pool_free(gap);
		return;
	}
	gap->offset = offset;
	gap->n_bytes = n_bytes;
	enter_lists(gap);
}

void heap_forget_gaps(struct segment *segment)
{
	while (segment->gaps)
		gap_resize(segment->gaps, 0, 0);
	free(segment->shelves);
	segment->shelves = NULL;
	segment->is_offered = false;
}

int heap_clear(struct segment *segment, struct error *error)
{
	if (segment->gaps && segment->gaps->n_bytes == segment->n_bytes)
		return 0;

	while (segment->gaps)
		gap_resize(segment->gaps, 0, 0);
	return gap_add(segment, 0, segment->n_bytes) ? 0 : error_no_memory(error);
}

/* A segment is first offered while it has a single gap. */
static bool add_shelves(struct segment *segment)
{
	segment->shelves = calloc(HEAP_BINS, sizeof(*segment->shelves));
	for (struct gap *gap = segment->gaps; gap && segment->shelves; gap = gap->next)
		shelve(gap);
	return segment->shelves != NULL;
}

void heap_set_offered(struct segment *segment, bool is_offered)
{
	if (segment->is_offered == is_offered || (!segment->shelves && !add_shelves(segment)))
		return;

	segment->is_offered = is_offered;
	for (unsigned bin = 0; bin < HEAP_BINS; bin++) {
		if (segment->shelves[bin].gaps && is_offered)
			DL_PREPEND(segment->heap->bins[bin], &segment->shelves[bin]);
		else if (segment->shelves[bin].gaps)
			DL_DELETE(segment->heap->bins[bin], &segment->shelves[bin]);
	}
}

struct gap *heap_find(struct heap *heap, uint64_t n_bytes)
{
	unsigned bin = bin_of(align_up(n_bytes, RANGE_ALIGNMENT));
	unsigned n_tried = 0;

	for (struct shelf *shelf = heap->bins[bin]; shelf && n_tried < NEAR_FITS_TRIED;
	     shelf = shelf->next)
		for (struct gap *gap = shelf->gaps; gap && n_tried++ < NEAR_FITS_TRIED;
		     gap = gap->shelf_next)
			if (gap->n_bytes >= n_bytes)
				return gap;
	while (++bin < HEAP_BINS)
		if (heap->bins[bin])
			return heap->bins[bin]->gaps;
	return NULL;
}

struct range heap_take(struct gap *gap, uint64_t n_bytes)
{
	struct range range = { gap->segment, gap->offset };

	n_bytes = align_up(n_bytes, RANGE_ALIGNMENT);
	gap->segment->n_taken_bytes += n_bytes;
	gap_resize(gap, gap->offset + n_bytes, gap->n_bytes - n_bytes);
	return range;
}

int heap_take_at(struct range range, uint64_t n_bytes, struct error *error)
{
	struct gap *gap = gap_at(range.segment, range.offset);
	uint64_t gap_end = gap ? gap->offset + gap->n_bytes : 0;

	if (!gap || range.offset % RANGE_ALIGNMENT != 0 || n_bytes > gap_end - range.offset)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a storage is outside its segment, or overlaps another");

	if (gap->offset < range.offset) {
		gap_resize(gap, gap->offset, range.offset - gap->offset);
		if (!gap_add(range.segment, range.offset, gap_end - range.offset))
			return error_no_memory(error);
		gap = range.segment->gaps->prev;
	}
	heap_take(gap, n_bytes);
	return 0;
}

void heap_give_back(struct range range, uint64_t n_bytes)
{
	uint64_t end = range.offset + align_up(n_bytes, RANGE_ALIGNMENT);
	struct gap *before = range.offset > 0 ? gap_at(range.segment, range.offset - 1) : NULL;
	struct gap *after = gap_at(range.segment, end);
	struct gap *kept = before ? before : after;
	uint64_t begin = before ? before->offset : range.offset;

	range.segment->n_taken_bytes -= end - range.offset;
	end += after ? after->n_bytes : 0;
	if (before && after) {
		before->n_discarded_bytes += after->n_discarded_bytes;
		gap_resize(after, 0, 0);
	}
	if (kept)
		gap_resize(kept, begin, end - begin);
	else
		gap_add(range.segment, begin, end - begin);
}

struct hole heap_discard(struct gap *gap, uint64_t *n_gained_bytes)
{
	struct hole hole = whole_pages(gap);

	*n_gained_bytes += hole.n_bytes - gap->n_discarded_bytes;
	gap->n_discarded_bytes = hole.n_bytes;
	gap_resize(gap, gap->offset, gap->n_bytes);
	return hole;
}
