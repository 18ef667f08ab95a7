/*
 * Part of set.h: transposes from memory to memory.
 *
 * A band is a few source rows, read side by side, a line of each at a time. That gives each
 * destination row a piece of one or two lines. Only aligned lines can be streamed, so where a row
 * starts within one, the end of its piece is carried over to the next band.
 */
#pragma once

#include "src/device/host/kernels/rows.h"
#include "src/device/host/kernels/shuffle.h"

#define LINE_VECTORS (CACHE_LINE_BYTES / VECTOR_BYTES)
#define BAND_AHEAD_BYTES (4 * CACHE_LINE_BYTES)
/* The partial lines at a row's ends must be read first, so they are asked for this early. */
#define ENDS_AHEAD_ROWS 8

struct line {
	vector vectors[LINE_VECTORS];
};

struct band {
	char *dst;
	const char *src;
	int64_t dst_pitch, src_pitch;
	int64_t n_rows;
	struct line *carries; /* one for each row; NULL if the rows are aligned */
	bool is_first;
};

/* To the second-level cache: rows a power of two apart would evict each other from the first. */
INLINE void prefetch_band(const char *base, int64_t offset)
{
	__builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset), 0, 2);
}

/* Transposes a square of whole vectors to every @pitch-th of @dst. */
INLINE void transpose_square(int64_t size, vector *dst, int64_t pitch, const char *src,
                             int64_t src_pitch)
{
	int64_t side = LANE_BYTES / size;
	vector groups[VECTOR_LANES][MAX_VECTORS];

	UNROLLED
	for (int64_t group = 0; group < VECTOR_LANES; group++) {
		UNROLLED
		for (int64_t i = 0; i < side; i++)
			groups[group][i] = vector_load(src + (group * side + i) * src_pitch);
		zip_rows(size, groups[group], side, side);
	}
	UNROLLED
	for (int64_t i = 0; i < side; i++) {
		vector lanes[VECTOR_LANES];

		UNROLLED
		for (int64_t group = 0; group < VECTOR_LANES; group++)
			lanes[group] = groups[group][i];
		vector_transpose_lanes(lanes);
		UNROLLED
		for (int64_t lane = 0; lane < VECTOR_LANES; lane++)
			dst[(lane * side + i) * pitch] = lanes[lane];
	}
}

/* Leaves room for a carry before each row's piece. */
INLINE void turn_block(int64_t size, int64_t n_lines, struct line *pieces, const char *src,
                       int64_t src_pitch)
{
	int64_t pitch = (n_lines + 1) * LINE_VECTORS;
	int64_t side = VECTOR_BYTES / size;

	for (int64_t i = 0; i < n_lines * LINE_VECTORS; i++)
		for (int64_t row = 0; row < CACHE_LINE_BYTES / size; row += side)
			transpose_square(size, (vector *)&pieces[1] + row * pitch + i, pitch,
			                 src + i * side * src_pitch + row * size, src_pitch);
}

INLINE void stream_band(int64_t size, int64_t n_lines, const struct band *band)
{
	int64_t side = CACHE_LINE_BYTES / size;
	int64_t src_pitch = band->src_pitch;
	int64_t dst_pitch = band->dst_pitch;
	struct line pieces[CACHE_LINE_BYTES * (BLOCK_BYTES / CACHE_LINE_BYTES + 1)];

	for (int64_t row = 0; row < band->n_rows; row += side) {
		const char *src = band->src + row * size;
		char *dst = band->dst + row * dst_pitch;
		int64_t ahead = BAND_AHEAD_BYTES;

		if (row * size + ahead >= band->n_rows * size)
			ahead += n_lines * side * src_pitch - band->n_rows * size;
		turn_block(size, n_lines, pieces, src, src_pitch);
		for (int64_t i = 0; band->carries && i < side; i++) {
			pieces[i * (n_lines + 1)] = band->carries[row + i];
			band->carries[row + i] = pieces[i * (n_lines + 1) + n_lines];
		}

		/*
		 * Loads and stores take turns, since either alone would fill the queue and
		 * stall.
		 */
		for (int64_t i = 0; i < side; i++, dst += dst_pitch) {
			const char *piece = (const char *)&pieces[i * (n_lines + 1) + 1];
			int64_t skew = (int64_t)((uintptr_t)dst % CACHE_LINE_BYTES);

			UNROLLED
			for (int64_t line = 0; line < n_lines; line++) {
				int64_t at = line * CACHE_LINE_BYTES - skew;

				prefetch_band(src, ahead + (i * n_lines + line) * src_pitch);
				if (band->is_first && at < 0) {
					prefetch(dst, ENDS_AHEAD_ROWS * dst_pitch);
					memcpy(dst, piece, CACHE_LINE_BYTES - skew);
				} else {
					stream_line(dst + at, piece + at);
				}
			}
		}
	}
}

INLINE void stream_band_sized(int64_t size, int64_t band_bytes, const struct band *band)
{
	if (band_bytes == CACHE_LINE_BYTES)
		stream_band(size, 1, band);
	else
		stream_band(size, BLOCK_BYTES / CACHE_LINE_BYTES, band);
}

/* @band is past the rows' ends. */
INLINE void write_carries(const struct band *band)
{
	for (int64_t row = 0; row < band->n_rows; row++) {
		char *end = band->dst + row * band->dst_pitch;
		size_t skew = (uintptr_t)end % CACHE_LINE_BYTES;

		prefetch(end, ENDS_AHEAD_ROWS * band->dst_pitch);
		memcpy(end - skew, (const char *)&band->carries[row + 1] - skew, skew);
	}
}

KERNEL void stream_transpose(const struct grid *dst, const struct grid *src, int64_t band_bytes,
                             int64_t n_columns, int64_t n_rows)
{
	bool is_aligned = grid_is_aligned(dst);
	struct line carries[STREAM_MAX_ROWS];
	struct band band = {
		dst->start, NULL, dst->pitch, src->step, n_rows, is_aligned ? NULL : carries, true,
	};

	for (int64_t column = 0; column < n_columns; column += band_bytes / dst->step) {
		band.src = src->start + column * src->step;
		WITH_CONSTANT_SIZE(stream_band_sized, dst->step, band_bytes, &band);
		band.dst += band_bytes;
		band.is_first = false;
	}
	if (!is_aligned)
		write_carries(&band);
}
