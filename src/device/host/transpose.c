/*
 * A plane is transposed in tiles. A tile's source is first copied to a buffer, and converted on the
 * way, since rows a power of two apart would evict each other if they were shuffled in place. It
 * leaves in strips of a few rows, and each strip prefetches its share of the next tile, so that
 * memory is read and written at the same time.
 *
 * Only whole cache lines can be streamed. Where the destination's rows start anywhere in a line,
 * tiles overlap by one, and each row passes from tile to tile at a line boundary of its own.
 *
 * A large plane with long rows, of which nothing is converted, skips all that: see
 * kernels/stream.h.
 */
#include "src/device/host/transpose.h"

#include <assert.h>
#include <stdalign.h>

/* Together they fit the first-level cache. */
#define TILE_BYTES (24 * KIB)
#define STRIP_BYTES (6 * KIB)

/* How much of a destination row a tile writes at least; more where the overlap must be paid for. */
#define RUN_BYTES 128
#define OVERLAPPED_RUN_BYTES 256

/* A plane that is narrower either way is better off in tiles. */
#define DIRECT_MIN_BYTES 192
/* So is one with shorter rows than this, if their ends are partial lines. */
#define SKEWED_MIN_BYTES 1024
/* The fewest source rows that keep memory busy. */
#define BAND_MIN_ROWS 16
/* Rows that are whole pages apart compete for a few banks of memory, so fewer go in one pass. */
#define PAGE_BYTES 4096
#define PAGED_PASS_ROWS 256

/* A row no longer than this is left whole. */
#define WHOLE_ROW_BYTES (OVERLAPPED_RUN_BYTES + BLOCK_BYTES)

static_assert(STRIP_BYTES / WHOLE_ROW_BYTES >= LANE_BYTES, "a strip holds a block of bytes");
static_assert(TILE_BYTES / WHOLE_ROW_BYTES >= CACHE_LINE_BYTES, "a tile reads whole lines");

struct tiling {
	const struct plane *plane;
	struct recipe inward, outward;
	host_shuffle *shuffle;
	int64_t size;              /* of an element in the buffers */
	int64_t n_columns, n_rows; /* of a whole tile */
	int64_t n_overlap;         /* further columns that a tile reads */
	int64_t strip_rows;
	int64_t strip_pitch;
};

struct tile {
	struct grid src;
	int64_t column, row;
	int64_t n_columns, n_rows; /* with the overlap; both 0 if there is no tile */
};

static int64_t round_down(int64_t value, int64_t multiple)
{
	return value - value % multiple;
}

static void choose_columns(struct tiling *tiling)
{
	const struct plane *plane = tiling->plane;
	int64_t size = tiling->size;
	bool overlaps = tiling->outward.streams && plane->dst.step == size &&
	                !grid_is_aligned(&plane->dst);
	int64_t block_rows = plane->n_rows <= MAX_CHANNELS
	                             ? plane->n_rows
	                             : (int64_t)align_up(plane->n_rows, LANE_BYTES / size);
	/* If all the rows fit one strip with room to spare, the tile grows sideways. */
	int64_t flat_bytes = round_down(STRIP_BYTES / block_rows, BLOCK_BYTES) - BLOCK_BYTES;
	int64_t run_bytes = MAX(overlaps ? OVERLAPPED_RUN_BYTES : RUN_BYTES, flat_bytes);

	if (plane->n_columns * size <= MAX(flat_bytes + BLOCK_BYTES, WHOLE_ROW_BYTES)) {
		tiling->n_columns = plane->n_columns;
	} else {
		tiling->n_columns = run_bytes / size;
		tiling->n_overlap = overlaps ? CACHE_LINE_BYTES / size : 0;
	}
}

static void choose_rows(struct tiling *tiling, const struct host_kernels *kernels)
{
	const struct plane *plane = tiling->plane;
	int64_t size = tiling->size;
	int64_t row_bytes = (tiling->n_columns + tiling->n_overlap) * size;
	int64_t block_rows;

	if (plane->n_columns <= MAX_CHANNELS) {
		tiling->shuffle = kernels->interleave;
		tiling->strip_pitch = row_bytes;
		block_rows = BLOCK_BYTES / size;
	} else if (plane->n_rows <= MAX_CHANNELS) {
		tiling->shuffle = kernels->deinterleave;
		tiling->strip_pitch = (int64_t)align_up(row_bytes, BLOCK_BYTES);
		block_rows = plane->n_rows;
	} else {
		tiling->shuffle = kernels->transpose;
		tiling->strip_pitch = (int64_t)align_up(row_bytes, CACHE_LINE_BYTES);
		block_rows = LANE_BYTES / size;
	}
	tiling->strip_rows = round_down(STRIP_BYTES / tiling->strip_pitch, block_rows);
	tiling->n_rows = TILE_BYTES / tiling->strip_pitch;
	if (tiling->n_rows < plane->n_rows)
		tiling->n_rows = round_down(tiling->n_rows,
		                            MAX(block_rows, CACHE_LINE_BYTES / size));
}

static void tiling_init(struct tiling *tiling, const struct plane *plane,
                        const struct recipe *recipe)
{
	*tiling = (struct tiling){ plane, *recipe, *recipe, .size = recipe->dst_size };
	tiling->inward.streams = false;
	tiling->outward.streams = recipe->is_large;
	tiling->outward.conversion = NULL;
	tiling->outward.src_size = recipe->dst_size;
	tiling->outward.prefetches = false;
	choose_columns(tiling);
	choose_rows(tiling, recipe->kernels);
}

static struct tile tile_at(const struct tiling *tiling, char *src, int64_t column, int64_t row)
{
	const struct plane *plane = tiling->plane;

	return (struct tile){
		.src = grid_from((struct grid){ src, plane->src.step, plane->src.pitch }, column,
		                 row),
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
		return tile_at(tiling, plane->src.start, tile->column, tile->row + tiling->n_rows);
	if (tile->column + tiling->n_columns < plane->n_columns)
		return tile_at(tiling, plane->src.start, tile->column + tiling->n_columns, 0);
	return next ? tile_at(tiling, next, 0, 0) : (struct tile){ 0 };
}

static void stream_overlapped(const struct tiling *tiling, const struct tile *tile,
                              const struct plane *strip)
{
	int64_t run_bytes = tiling->n_columns * tiling->size;
	int64_t row_bytes = strip->n_columns * tiling->size;

	for (int64_t row = 0; row < strip->n_rows; row++) {
		char *dst = grid_from(strip->dst, 0, row).start;
		char *src = grid_from(strip->src, 0, row).start;
		int64_t skew = bytes_to_next_line(dst);
		int64_t begin = tile->column == 0 ? 0 : skew;
		int64_t end = MIN(run_bytes + skew, row_bytes);

		if (begin < end)
			tiling->outward.kernels->stream_rows(dst + begin, 0, src + begin, 0,
			                                     end - begin, 1);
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
	struct plane load = {
		.dst = { loaded, size, tile->n_rows * size },
		.src = grid_turned(tile->src),
		.n_columns = tile->n_rows,
		.n_rows = tile->n_columns,
	};

	plane_copy(&load, &tiling->inward);
	for (int64_t i = 0; i < n_strips; i++) {
		int64_t row = i * tiling->strip_rows;
		struct plane strip = {
			.dst = grid_from(tiling->plane->dst, tile->column, tile->row + row),
			.src = { turned, size, tiling->strip_pitch },
			.n_columns = tile->n_columns,
			.n_rows = MIN(tiling->strip_rows, tile->n_rows - row),
		};

		if (tiling->inward.prefetches)
			prefetch_share(next, i, n_strips);
		tiling->shuffle(turned, strip.src.pitch, loaded + row * size, load.dst.pitch, size,
		                strip.n_columns, strip.n_rows);
		if (tiling->n_overlap > 0)
			stream_overlapped(tiling, tile, &strip);
		else
			plane_copy(&strip, &tiling->outward);
	}
}

static void transpose_in_tiles(const struct plane *plane, const struct recipe *recipe, char *next)
{
	struct tiling tiling;
	struct tile tile;

	tiling_init(&tiling, plane, recipe);
	tile = tile_at(&tiling, plane->src.start, 0, 0);
	do {
		struct tile following = tile_after(&tiling, &tile, next);

		tile_copy(&tiling, &tile, &following);
		tile = following;
	} while (tile.column != 0 || tile.row != 0);
}

static bool can_stream_directly(const struct plane *plane, const struct recipe *recipe)
{
	int64_t size = recipe->dst_size;

	return recipe->is_large && !recipe->conversion && plane->dst.step == size &&
	       plane->src.pitch == size && plane->n_rows * size >= DIRECT_MIN_BYTES &&
	       plane->n_columns * size >=
	               (grid_is_aligned(&plane->dst) ? DIRECT_MIN_BYTES : SKEWED_MIN_BYTES);
}

void plane_transpose(const struct plane *plane, const struct recipe *recipe, char *next)
{
	int64_t size = recipe->dst_size;
	int64_t band_bytes = MIN(MAX(recipe->habits.band_bytes, BAND_MIN_ROWS * size), BLOCK_BYTES);
	int64_t pass_rows = plane->dst.pitch % PAGE_BYTES ? STREAM_MAX_ROWS : PAGED_PASS_ROWS;
	int64_t n_columns, n_rows;
	struct plane edges[2];

	if (!can_stream_directly(plane, recipe)) {
		transpose_in_tiles(plane, recipe, next);
		return;
	}

	n_columns = round_down(plane->n_columns, band_bytes / size);
	n_rows = round_down(plane->n_rows, CACHE_LINE_BYTES / size);
	for (int64_t row = 0; row < n_rows; row += pass_rows) {
		struct plane part = plane_part(plane, 0, row, n_columns,
		                               MIN(n_rows - row, pass_rows));

		recipe->kernels->stream_transpose(&part.dst, &part.src, band_bytes, part.n_columns,
		                                  part.n_rows);
	}

	edges[0] = plane_part(plane, n_columns, 0, INT64_MAX, n_rows);
	edges[1] = plane_part(plane, 0, n_rows, INT64_MAX, INT64_MAX);
	for (size_t i = 0; i < ARRAY_SIZE(edges); i++) {
		int64_t width = MIN(edges[i].n_columns, edges[i].n_rows);

		if (width == 1)
			plane_copy(&edges[i], recipe);
		else if (width > 1)
			transpose_in_tiles(&edges[i], recipe, NULL);
	}
}
