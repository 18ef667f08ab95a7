/* Part of set.h: rows of bytes. */
#pragma once

/* From here on the C library's copy is worth its call. */
#define LONG_ROW_BYTES 1024

/* Two moves, which may overlap, cover any row of @width to twice @width bytes. */
INLINE void copy_short_rows(int64_t width, char *dst, int64_t dst_pitch, const char *src,
                            int64_t src_pitch, int64_t row_bytes, int64_t n_rows)
{
	int64_t last = row_bytes - width;

	for (int64_t row = 0; row < n_rows; row++) {
		memcpy(dst + row * dst_pitch, src + row * src_pitch, width);
		memcpy(dst + row * dst_pitch + last, src + row * src_pitch + last, width);
	}
}

KERNEL void copy_rows(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                      int64_t row_bytes, int64_t n_rows)
{
	int64_t last = row_bytes - VECTOR_BYTES;

	if (row_bytes <= 2 * LANE_BYTES) {
		int64_t width = INT64_C(1) << (63 - __builtin_clzll(row_bytes));

		WITH_CONSTANT_SIZE(copy_short_rows, width, dst, dst_pitch, src, src_pitch,
		                   row_bytes, n_rows);
	} else if (row_bytes < VECTOR_BYTES) {
		copy_short_rows(2 * LANE_BYTES, dst, dst_pitch, src, src_pitch, row_bytes, n_rows);
	} else if (row_bytes < LONG_ROW_BYTES) {
		for (int64_t row = 0; row < n_rows; row++) {
			const char *from = src + row * src_pitch;
			char *to = dst + row * dst_pitch;

			for (int64_t i = 0; i < last; i += VECTOR_BYTES)
				vector_store(to + i, vector_load(from + i));
			vector_store(to + last, vector_load(from + last));
		}
	} else {
		for (int64_t row = 0; row < n_rows; row++)
			memcpy(dst + row * dst_pitch, src + row * src_pitch, row_bytes);
	}
}

INLINE void copy_line(char *dst, const char *src)
{
	UNROLLED
	for (int64_t i = 0; i < CACHE_LINE_BYTES; i += VECTOR_BYTES)
		vector_store(dst + i, vector_load(src + i));
}

INLINE void stream_line(char *dst, const char *src)
{
	UNROLLED
	for (int64_t i = 0; i < CACHE_LINE_BYTES; i += VECTOR_BYTES)
		bytes_stream(dst + i, src + i, VECTOR_BYTES);
}

/* From a place in a row to the one that is reached about AHEAD_BYTES later. */
INLINE int64_t distance_ahead(int64_t row_bytes, int64_t pitch)
{
	return row_bytes >= AHEAD_BYTES ? AHEAD_BYTES : AHEAD_BYTES / row_bytes * pitch;
}

KERNEL void fetch_rows(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                       int64_t row_bytes, int64_t n_rows)
{
	int64_t dst_ahead = distance_ahead(row_bytes, dst_pitch);
	int64_t src_ahead = distance_ahead(row_bytes, src_pitch);
	int64_t last = row_bytes - CACHE_LINE_BYTES;

	if (last < 0) {
		copy_rows(dst, dst_pitch, src, src_pitch, row_bytes, n_rows);
		return;
	}
	for (int64_t row = 0; row < n_rows; row++) {
		const char *from = src + row * src_pitch;
		char *to = dst + row * dst_pitch;

		for (int64_t i = 0; i < last; i += CACHE_LINE_BYTES) {
			prefetch(from, src_ahead + i);
			prefetch(to, dst_ahead + i);
			copy_line(to + i, from + i);
		}
		prefetch(from, src_ahead + row_bytes - 1);
		prefetch(to, dst_ahead + row_bytes - 1);
		copy_line(to + last, from + last);
	}
}

INLINE void stream_row(char *dst, const char *src, int64_t n_bytes)
{
	int64_t i = MIN(bytes_to_next_line(dst), n_bytes);

	if (i > 0)
		memcpy(dst, src, i);
	for (; i + CACHE_LINE_BYTES <= n_bytes; i += CACHE_LINE_BYTES)
		stream_line(dst + i, src + i);
	if (i < n_bytes)
		memcpy(dst + i, src + i, n_bytes - i);
}

KERNEL void stream_rows(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                        int64_t row_bytes, int64_t n_rows)
{
	for (int64_t row = 0; row < n_rows; row++)
		stream_row(dst + row * dst_pitch, src + row * src_pitch, row_bytes);
}
