/*
 * A plane is transposed in tiles. A tile's source is first copied to a buffer, in runs of whole
 * cache lines, since rows a power of two apart would evict each other if they were read in place.
 * It leaves in strips of a few rows, and each strip prefetches its share of the next tile, so that
 * memory is read and written at the same time.
 *
 * The buffers hold the narrower dtype: a conversion happens on the way in or on the way out.
 */
#include "src/device/host/transpose.h"

#include <stdalign.h>

#define TILE_BYTES (32 * KIB)
#define STRIP_BYTES (8 * KIB)

/* How much of a destination row one tile writes, unless the plane is too flat to fill it so. */
#define RUN_BYTES 256

struct tiling {
	const struct plane *plane;
	struct recipe inward, outward;
	host_shuffle *shuffle;
	int64_t size;      /* of an element in the buffers */
	int64_t n_columns; /* of a whole tile */
	int64_t n_rows;
	int64_t n_overlap; /* further columns that a tile reads: see store_strip() */
	int64_t strip_rows;
	int64_t strip_pitch;
};

struct tile {
	struct grid src;
	int64_t column, row;
	int64_t n_columns, n_rows; /* with the overlap; no rows if there is no tile */
};

static int64_t round_down(int64_t value, int64_t multiple)
{
	return value - value % multiple;
}

static void choose_recipes(struct tiling *tiling, const struct recipe *recipe)
{
	int64_t size = MIN(recipe->dst_size, recipe->src_size);
	struct recipe plain = { recipe->kernels, NULL, size, size, false };
	bool narrows = recipe->dst_size < recipe->src_size;

	tiling->size = size;
	tiling->inward = narrows ? *recipe : plain;
	tiling->inward.streams = false;
	tiling->outward = narrows ? plain : *recipe;
	tiling->outward.streams = recipe->streams;
}

static void choose_columns(struct tiling *tiling)
{
	const struct plane *plane = tiling->plane;
	int64_t size = tiling->size;
	int64_t block = BLOCK_BYTES / size;
	int64_t flat_rows = plane->n_rows <= MAX_CHANNELS
	                            ? MAX_CHANNELS
	                            : (int64_t)align_up(plane->n_rows, LANE_BYTES / size);
	int64_t widest = round_down(STRIP_BYTES / size / flat_rows, block) - block;
	int64_t n_line = CACHE_LINE_BYTES / tiling->outward.dst_size;
	bool ragged = bytes_to_next_line(plane->dst.start) != 0 ||
	              plane->dst.pitch % CACHE_LINE_BYTES != 0;

	tiling->n_columns = MAX(RUN_BYTES / size, widest);
	tiling->n_overlap = 0;
	if (plane->n_columns <= tiling->n_columns + block)
		tiling->n_columns = plane->n_columns;
	else if (ragged && tiling->outward.streams && plane->dst.step == tiling->outward.dst_size)
		tiling->n_overlap = n_line;
}

static void tiling_init(struct tiling *tiling, const struct plane *plane,
                        const struct recipe *recipe)
{
	int64_t row_bytes;
	int64_t row_multiple;

	tiling->plane = plane;
	choose_recipes(tiling, recipe);
	choose_columns(tiling);

	row_bytes = (tiling->n_columns + tiling->n_overlap) * tiling->size;
	if (plane->n_columns <= MAX_CHANNELS) {
		tiling->shuffle = recipe->kernels->interleave;
		tiling->strip_pitch = row_bytes;
		row_multiple = BLOCK_BYTES / tiling->size;
	} else if (plane->n_rows <= MAX_CHANNELS) {
		tiling->shuffle = recipe->kernels->deinterleave;
		tiling->strip_pitch = (int64_t)align_up(row_bytes, BLOCK_BYTES);
		row_multiple = 1;
	} else {
		tiling->shuffle = recipe->kernels->transpose;
		tiling->strip_pitch = (int64_t)align_up(row_bytes, CACHE_LINE_BYTES);
		row_multiple = LANE_BYTES / tiling->size;
	}
	tiling->strip_rows = round_down(STRIP_BYTES / tiling->strip_pitch, row_multiple);
	tiling->n_rows = TILE_BYTES / tiling->strip_pitch;
	if (tiling->n_rows < plane->n_rows)
		tiling->n_rows = round_down(tiling->n_rows,
		                            MAX(row_multiple, CACHE_LINE_BYTES / tiling->size));
}

static struct tile tile_at(const struct tiling *tiling, struct grid src, int64_t column,
                           int64_t row)
{
	const struct plane *plane = tiling->plane;

	return (struct tile){
		.src = grid_from(src, column, row),
		.column = column,
		.row = row,
		.n_columns = MIN(tiling->n_columns + tiling->n_overlap, plane->n_columns - column),
		.n_rows = MIN(tiling->n_rows, plane->n_rows - row),
	};
}

/* Tiles follow the source. After the last comes the first of the plane at @next, if any. */
static struct tile tile_after(const struct tiling *tiling, const struct tile *tile, char *next)
{
	const struct plane *plane = tiling->plane;

	if (tile->row + tiling->n_rows < plane->n_rows)
		return tile_at(tiling, plane->src, tile->column, tile->row + tiling->n_rows);
	if (tile->column + tiling->n_columns < plane->n_columns)
		return tile_at(tiling, plane->src, tile->column + tiling->n_columns, 0);
	if (next)
		return tile_at(tiling, (struct grid){ next, plane->src.step, plane->src.pitch }, 0,
		               0);
	return (struct tile){ 0 };
}

/*
 * Only whole cache lines can be streamed. Where rows start anywhere in a line, tiles overlap by
 * one, and each row passes from one tile to the next at a line boundary of its own.
 */
static void store_strip(const struct tiling *tiling, const struct tile *tile,
                        const struct plane *strip)
{
	int shift = __builtin_ctzll(tiling->outward.dst_size);

	if (tiling->n_overlap == 0) {
		plane_copy(strip, &tiling->outward);
		return;
	}
	for (int64_t row = 0; row < strip->n_rows; row++) {
		int64_t skew = bytes_to_next_line(grid_from(strip->dst, 0, row).start) >> shift;
		int64_t begin = tile->column == 0 ? 0 : skew;
		int64_t end = MIN(tiling->n_columns + skew, strip->n_columns);

		if (begin < end)
			plane_copy(&(struct plane){ grid_from(strip->dst, begin, row),
			                            grid_from(strip->src, begin, row), end - begin,
			                            1 },
			           &tiling->outward);
	}
}

static void prefetch_share(const struct tile *tile, int64_t index, int64_t n_shares)
{
	int64_t begin = tile->n_columns * index / n_shares;
	int64_t end = tile->n_columns * (index + 1) / n_shares;

	if (begin < end)
		grid_prefetch(grid_turned(grid_from(tile->src, begin, 0)), tile->n_rows,
		              end - begin);
}

static void tile_copy(const struct tiling *tiling, const struct tile *tile, const struct tile *next)
{
	alignas(CACHE_LINE_BYTES) char loaded[TILE_BYTES + BLOCK_BYTES];
	alignas(CACHE_LINE_BYTES) char turned[STRIP_BYTES];
	int64_t n_strips = divide_up(tile->n_rows, tiling->strip_rows);
	int64_t size = tiling->size;
	struct plane load = { .dst = { loaded, size, tile->n_rows * size },
		              .src = grid_turned(tile->src),
		              .n_columns = tile->n_rows,
		              .n_rows = tile->n_columns };

	plane_copy(&load, &tiling->inward);
	for (int64_t i = 0; i < n_strips; i++) {
		int64_t row = i * tiling->strip_rows;
		struct plane strip = {
			.dst = grid_from(tiling->plane->dst, tile->column, tile->row + row),
			.src = { turned, size, tiling->strip_pitch },
			.n_columns = tile->n_columns,
			.n_rows = MIN(tiling->strip_rows, tile->n_rows - row),
		};

		prefetch_share(next, i, n_strips);
		tiling->shuffle(turned, strip.src.pitch, loaded + row * size, load.dst.pitch, size,
		                strip.n_columns, strip.n_rows);
		store_strip(tiling, tile, &strip);
	}
}

void plane_transpose(const struct plane *plane, const struct recipe *recipe, char *next)
{
	struct tiling tiling;
	struct tile tile;

	tiling_init(&tiling, plane, recipe);
	tile = tile_at(&tiling, plane->src, 0, 0);
	do {
		struct tile following = tile_after(&tiling, &tile, next);

		tile_copy(&tiling, &tile, &following);
		tile = following;
	} while (tile.column != 0 || tile.row != 0);
}
