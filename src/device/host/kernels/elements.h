/* Part of set.h: rows whose elements are not side by side. */
#pragma once

#include "src/device/host/kernels/shuffle.h"

/* A loop over fewer elements than this costs more than the elements do. */
#define SHORT_ROW_ELEMENTS 8

/* The next three fill whole vectors of a dense row, and return how many elements that was. */

INLINE int64_t repeat_element(int64_t size, char *dst, const char *src, int64_t n_elements)
{
	char lane[LANE_BYTES];
	vector repeated;
	int64_t i = 0;

	UNROLLED
	for (int64_t offset = 0; offset < LANE_BYTES; offset += size)
		memcpy(lane + offset, src, size);
	repeated = vector_load_lanes(lane, 0);
	for (; i + VECTOR_BYTES / size <= n_elements; i += VECTOR_BYTES / size)
		vector_store(dst + i * size, repeated);
	return i;
}

INLINE int64_t gather_backwards(int64_t size, char *dst, const char *src, int64_t n_elements)
{
	int n_rounds = __builtin_ctzll(LANE_BYTES / size);
	int64_t i = 0;

	for (; i + VECTOR_BYTES / size <= n_elements; i += VECTOR_BYTES / size) {
		vector value = vector_load_lanes(src - (i - 1) * size - LANE_BYTES, -LANE_BYTES);

		/* Each round rotates the bits of an element's place, and inverts one. */
		UNROLLED
		for (int round = 0; round < n_rounds; round++)
			value = vector_zip(size, vector_zip(LANE_BYTES / 2, value, value, true),
			                   value, false);
		vector_store(dst + i * size, value);
	}
	return i;
}

/* A block reads the gap after its last element, so the row's last is never in one. */
INLINE int64_t gather_channel(int64_t size, int64_t n_channels, char *dst, const char *src,
                              int64_t n_elements)
{
	int64_t i = 0;

	for (; i + 2 * VECTOR_BYTES / size < n_elements; i += 2 * VECTOR_BYTES / size) {
		prefetch_ahead(src + i * n_channels * size, 2 * VECTOR_BYTES * n_channels);
		prefetch_ahead(dst + i * size, 2 * VECTOR_BYTES);
		deinterleave_block(size, n_channels, 1, dst + i * size, 0,
		                   src + i * n_channels * size);
	}
	return i;
}

INLINE int64_t gather_vectors(int64_t size, char *dst, const char *src, int64_t step,
                              int64_t n_elements)
{
	if (step == 0)
		return repeat_element(size, dst, src, n_elements);
	if (step == -size)
		return gather_backwards(size, dst, src, n_elements);
	if (step == 2 * size)
		return gather_channel(size, 2, dst, src, n_elements);
	if (step == 3 * size)
		return gather_channel(size, 3, dst, src, n_elements);
	if (step == 4 * size)
		return gather_channel(size, 4, dst, src, n_elements);
	return 0;
}

INLINE void copy_elements_sized(int64_t size, struct grid dst, struct grid src, int64_t n_columns,
                                int64_t n_rows)
{
	for (int64_t row = 0; row < n_rows; row++) {
		const char *from = src.start + row * src.pitch;
		char *to = dst.start + row * dst.pitch;
		int64_t i = 0;

		if (dst.step == size)
			i = gather_vectors(size, to, from, src.step, n_columns);
#pragma GCC unroll 4
		for (; i < n_columns; i++)
			memcpy(to + i * dst.step, from + i * src.step, size);
	}
}

KERNEL void copy_elements(const struct grid *dst, const struct grid *src, int64_t size,
                          int64_t n_columns, int64_t n_rows)
{
	bool by_column = n_columns < SHORT_ROW_ELEMENTS && n_columns < n_rows;

	WITH_CONSTANT_SIZE(copy_elements_sized, size, by_column ? grid_turned(*dst) : *dst,
	                   by_column ? grid_turned(*src) : *src, by_column ? n_rows : n_columns,
	                   by_column ? n_columns : n_rows);
}
