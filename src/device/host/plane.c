/*
 * A plane goes in pieces through up to three steps: gather, convert, store. Between steps a piece
 * lies in a dense buffer, so a conversion sees nothing but one dense row. Pieces are small enough
 * that the processor overlaps one's stores with the next one's loads.
 */
#include "src/device/host/plane.h"

#include <stdalign.h>
#include <stdlib.h>

#define PIECE_BYTES 2048

/* The processor's own prefetcher keeps up only with a plain copy of a long row. */
#define PIECES_AHEAD 2

/* Streaming a shorter row gains less than the partial cache lines at its ends lose. */
#define SHORT_ROW_BYTES 256

void grid_prefetch(struct grid grid, int64_t n_columns, int64_t n_rows)
{
	int64_t reach = (n_columns - 1) * grid.step;

	if (llabs(grid.step) > CACHE_LINE_BYTES)
		return;
	if (llabs(grid.pitch) <= CACHE_LINE_BYTES && llabs(reach) <= CACHE_LINE_BYTES) {
		reach = (n_rows - 1) * grid.pitch;
		n_rows = MIN(n_rows, 1);
	}
	for (int64_t row = 0; row < n_rows; row++) {
		uintptr_t low = (uintptr_t)(grid.start + row * grid.pitch + MIN(reach, 0));
		uintptr_t high = low + (uintptr_t)llabs(reach);

		for (low -= low % CACHE_LINE_BYTES; low <= high; low += CACHE_LINE_BYTES)
			__builtin_prefetch((const void *)low, 0, 2);
	}
}

static struct grid grid_dense(char *start, int64_t size, int64_t n_columns)
{
	return (struct grid){ start, size, n_columns * size };
}

static bool is_dense(const struct plane *plane, const struct grid *side, int64_t size)
{
	return side->step == size && (plane->n_rows == 1 || side->pitch == plane->n_columns * size);
}

static bool rows_are_whole_lines(const struct grid *grid, int64_t row_bytes)
{
	return grid_is_aligned(grid) && row_bytes % CACHE_LINE_BYTES == 0;
}

/*
 * Moves the elements of @shape, as they are, by the one kernel that suits the two grids. A gather
 * goes to a buffer, with the source's size of element.
 */
static void move(const struct recipe *recipe, const struct plane *shape, const struct grid *dst,
                 const struct grid *src, bool gathers)
{
	const struct host_kernels *kernels = recipe->kernels;
	int64_t size = gathers ? recipe->src_size : recipe->dst_size;
	int64_t row_bytes = shape->n_columns * size;
	host_row_copy *copy = kernels->copy_rows;
	int64_t n_rows = shape->n_rows;

	if (dst->step != size || src->step != size) {
		kernels->copy_elements(dst, src, size, shape->n_columns, n_rows);
		return;
	}
	if (dst->pitch == row_bytes && src->pitch == row_bytes) {
		row_bytes *= n_rows;
		n_rows = 1;
	}
	if (!gathers && recipe->streams &&
	    (row_bytes >= SHORT_ROW_BYTES || rows_are_whole_lines(dst, row_bytes)))
		copy = kernels->stream_rows;
	else if (!gathers && recipe->prefetches)
		copy = kernels->fetch_rows;
	copy(dst->start, dst->pitch, src->start, src->pitch, row_bytes, n_rows);
}

/* Both sides have dense rows. */
static void convert(const struct recipe *recipe, const struct plane *shape, const struct grid *dst,
                    const struct grid *src, bool streams)
{
	if (is_dense(shape, dst, recipe->dst_size) && is_dense(shape, src, recipe->src_size)) {
		conversion_run(recipe->conversion, dst->start, src->start,
		               shape->n_columns * shape->n_rows, streams);
		return;
	}
	for (int64_t row = 0; row < shape->n_rows; row++)
		conversion_run(recipe->conversion, dst->start + row * dst->pitch,
		               src->start + row * src->pitch, shape->n_columns, streams);
}

/* Short rows with gaps are better packed, to be converted as one. */
static bool converts_directly(const struct plane *plane, const struct grid *side, int64_t size)
{
	return is_dense(plane, side, size) ||
	       (side->step == size && plane->n_columns * size >= CACHE_LINE_BYTES);
}

/* Only dense rows are converted or streamed, and rows that meet within a line stream as one. */
static bool needs_gathering(const struct plane *piece, const struct recipe *recipe)
{
	int64_t row_bytes = piece->n_columns * recipe->dst_size;

	if (recipe->conversion)
		return !converts_directly(piece, &piece->src, recipe->src_size);
	if (!recipe->streams || piece->dst.step != recipe->dst_size)
		return false;
	return piece->src.step != recipe->src_size ||
	       (piece->n_rows > 1 && piece->dst.pitch == row_bytes &&
	        piece->src.pitch != row_bytes && !rows_are_whole_lines(&piece->dst, row_bytes));
}

static void piece_copy(const struct plane *piece, const struct recipe *recipe)
{
	alignas(CACHE_LINE_BYTES) char gathered[PIECE_BYTES];
	alignas(CACHE_LINE_BYTES) char converted[PIECE_BYTES];
	struct grid from = piece->src;
	struct grid to;

	if (needs_gathering(piece, recipe)) {
		to = grid_dense(gathered, recipe->src_size, piece->n_columns);
		move(recipe, piece, &to, &from, true);
		from = to;
	}
	if (recipe->conversion) {
		/* Rows that meet within a line stream as one, by way of the buffer. */
		if ((!recipe->streams || piece->n_rows == 1 ||
		     piece->n_columns * MAX(recipe->dst_size, recipe->src_size) > PIECE_BYTES) &&
		    converts_directly(piece, &piece->dst, recipe->dst_size)) {
			convert(recipe, piece, &piece->dst, &from, recipe->streams);
			return;
		}
		to = grid_dense(converted, recipe->dst_size, piece->n_columns);
		convert(recipe, piece, &to, &from, false);
		from = to;
	}
	move(recipe, piece, &piece->dst, &from, false);
}

struct plane plane_part(const struct plane *plane, int64_t column, int64_t row, int64_t n_columns,
                        int64_t n_rows)
{
	return (struct plane){ grid_from(plane->dst, column, row),
		               grid_from(plane->src, column, row),
		               MIN(n_columns, plane->n_columns - column),
		               MIN(n_rows, plane->n_rows - row) };
}

static void prefetch_part(const struct plane *plane, int64_t column, int64_t row, int64_t n_columns,
                          int64_t n_rows)
{
	if (column < plane->n_columns && row < plane->n_rows) {
		struct plane part = plane_part(plane, column, row, n_columns, n_rows);

		grid_prefetch(part.src, part.n_columns, part.n_rows);
	}
}

/* Along a long row, conversions and the gathering of channels ask for their own source. */
static bool kernel_looks_ahead(const struct plane *plane, const struct recipe *recipe)
{
	return plane->src.step > 0 && plane->src.step <= MAX_CHANNELS * recipe->src_size;
}

static void copy_long_rows(const struct plane *plane, const struct recipe *recipe, int64_t capacity)
{
	bool prefetches = recipe->prefetches && !kernel_looks_ahead(plane, recipe);

	for (int64_t row = 0; row < plane->n_rows; row++) {
		/* Pieces meet where the destination's lines do, so that all can be streamed. */
		char *start = grid_from(plane->dst, 0, row).start;
		int64_t lead = bytes_to_next_line(start) / recipe->dst_size;
		struct plane piece;

		for (int64_t column = 0; column < plane->n_columns; column += piece.n_columns) {
			piece = plane_part(plane, column, row, column < lead ? lead : capacity, 1);
			if (prefetches)
				prefetch_part(plane, column + PIECES_AHEAD * capacity, row,
				              capacity, 1);
			piece_copy(&piece, recipe);
		}
	}
}

static void copy_short_rows(const struct plane *plane, const struct recipe *recipe,
                            int64_t capacity)
{
	int64_t n_rows = capacity / plane->n_columns;

	for (int64_t row = 0; row < plane->n_rows; row += n_rows) {
		struct plane piece = plane_part(plane, 0, row, plane->n_columns, n_rows);

		if (recipe->prefetches)
			prefetch_part(plane, 0, row + PIECES_AHEAD * n_rows, plane->n_columns,
			              n_rows);
		piece_copy(&piece, recipe);
	}
}

/* Whether one kernel takes the whole plane, with no buffer, and asks ahead for what needs that. */
static bool is_one_step(const struct plane *plane, const struct recipe *recipe, bool has_long_rows)
{
	if (plane->dst.step != recipe->dst_size || needs_gathering(plane, recipe))
		return false;
	if (recipe->conversion)
		return has_long_rows;
	if (plane->src.step != recipe->src_size)
		return has_long_rows && kernel_looks_ahead(plane, recipe);
	return has_long_rows || !recipe->prefetches ||
	       (!recipe->streams && plane->n_columns * recipe->src_size >= CACHE_LINE_BYTES);
}

void plane_copy(const struct plane *plane, const struct recipe *recipe)
{
	int64_t capacity = PIECE_BYTES >> __builtin_ctzll(MAX(recipe->dst_size, recipe->src_size));
	bool has_long_rows = plane->n_columns > capacity;

	if (is_one_step(plane, recipe, has_long_rows))
		piece_copy(plane, recipe);
	else if (has_long_rows)
		copy_long_rows(plane, recipe, capacity);
	else
		copy_short_rows(plane, recipe, capacity);
}
