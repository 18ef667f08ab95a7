/*
 * Part of set.h: transposes.
 *
 * All are made of one step, the perfect shuffle, which deals the two halves of a sequence into
 * each other. Of N elements it moves the one at i to 2i mod (N - 1). So k shuffles transpose a
 * matrix of 2^k rows, whatever their length, and k inverse shuffles one of 2^k columns.
 *
 * Each lane works on a matrix of its own. The loads and stores put the lanes in their places, which
 * is cheaper than shuffling across them.
 */
#pragma once

#define MAX_VECTORS 16

/* Transposes the matrix of @n_rows rows that runs through one lane of an even number of vectors. */
INLINE void zip_rows(int64_t size, vector *vectors, int64_t n_vectors, int64_t n_rows)
{
	UNROLLED
	for (int round = 0; round < __builtin_ctzll(n_rows); round++) {
		vector dealt[MAX_VECTORS];

		UNROLLED
		for (int64_t i = 0; i < n_vectors; i++) {
			vector a = vectors[i / 2];
			vector b = vectors[(i + n_vectors) / 2];

			dealt[i] = size < LANE_BYTES ? vector_zip(size, a, b, i % 2)
			                             : (i % 2 ? b : a);
		}
		UNROLLED
		for (int64_t i = 0; i < n_vectors; i++)
			vectors[i] = dealt[i];
	}
}

/* The inverse: transposes a matrix of @n_columns columns. */
INLINE void unzip_columns(int64_t size, vector *vectors, int64_t n_vectors, int64_t n_columns)
{
	UNROLLED
	for (int round = 0; round < __builtin_ctzll(n_columns); round++) {
		vector dealt[MAX_VECTORS];

		UNROLLED
		for (int64_t i = 0; i < n_vectors; i++) {
			vector a = vectors[2 * i % n_vectors];
			vector b = vectors[2 * i % n_vectors + 1];
			bool odd = 2 * i >= n_vectors;

			dealt[i] = size < LANE_BYTES ? vector_unzip(size, a, b, odd)
			                             : (odd ? b : a);
		}
		UNROLLED
		for (int64_t i = 0; i < n_vectors; i++)
			vectors[i] = dealt[i];
	}
}

/* Writes one vector to each of as many rows as a lane has elements. */
INLINE void transpose_block(int64_t size, char *dst, int64_t dst_pitch, const char *src,
                            int64_t src_pitch)
{
	int64_t side = LANE_BYTES / size;
	vector vectors[MAX_VECTORS];

	UNROLLED
	for (int64_t i = 0; i < side; i++)
		vectors[i] = vector_load_lanes(src + i * src_pitch, side * src_pitch);
	zip_rows(size, vectors, side, side);
	UNROLLED
	for (int64_t i = 0; i < side; i++)
		vector_store(dst + i * dst_pitch, vectors[i]);
}

INLINE void transpose_sized(int64_t size, char *dst, int64_t dst_pitch, const char *src,
                            int64_t src_pitch, int64_t n_columns, int64_t n_rows)
{
	for (int64_t column = 0; column < n_columns; column += VECTOR_BYTES / size)
		for (int64_t row = 0; row < n_rows; row += LANE_BYTES / size)
			transpose_block(size, dst + row * dst_pitch + column * size, dst_pitch,
			                src + column * src_pitch + row * size, src_pitch);
}

KERNEL void transpose(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch,
                      int64_t size, int64_t n_columns, int64_t n_rows)
{
	WITH_CONSTANT_SIZE(transpose_sized, size, dst, dst_pitch, src, src_pitch, n_columns,
	                   n_rows);
}

/*
 * Channels are a matrix with a power of two on its long side. With 2 or 4 of them the short side is
 * one too, and takes fewer rounds.
 */

/* Reads two vectors' worth of every channel, and writes those of the first @n_kept. */
INLINE void deinterleave_block(int64_t size, int64_t n_channels, int64_t n_kept, char *dst,
                               int64_t dst_pitch, const char *src)
{
	vector vectors[2 * MAX_CHANNELS];

	/* Each lane gets a run for the first vector of every channel, then one for the second. */
	UNROLLED
	for (int64_t i = 0; i < 2 * n_channels; i++)
		vectors[i] = vector_load_lanes(src + i / n_channels * n_channels * VECTOR_BYTES +
		                                       i % n_channels * LANE_BYTES,
		                               n_channels * LANE_BYTES);
	if (n_channels == 3)
		zip_rows(size, vectors, 2 * n_channels, 2 * LANE_BYTES / size);
	else
		unzip_columns(size, vectors, 2 * n_channels, n_channels);
	UNROLLED
	for (int64_t i = 0; i < 2 * n_kept; i++)
		vector_store(dst + i / 2 * dst_pitch + i % 2 * VECTOR_BYTES, vectors[i]);
}

INLINE void interleave_block(int64_t size, int64_t n_channels, char *dst, const char *src,
                             int64_t src_pitch)
{
	vector vectors[2 * MAX_CHANNELS];

	UNROLLED
	for (int64_t i = 0; i < 2 * n_channels; i++)
		vectors[i] = vector_load(src + i / 2 * src_pitch + i % 2 * VECTOR_BYTES);
	if (n_channels == 3)
		unzip_columns(size, vectors, 2 * n_channels, 2 * LANE_BYTES / size);
	else
		zip_rows(size, vectors, 2 * n_channels, n_channels);
	UNROLLED
	for (int64_t i = 0; i < 2 * n_channels; i++)
		vector_store_lanes(dst + i / n_channels * n_channels * VECTOR_BYTES +
		                           i % n_channels * LANE_BYTES,
		                   n_channels * LANE_BYTES, vectors[i]);
}

INLINE void deinterleave_sized(int64_t size, char *dst, int64_t dst_pitch, const char *src,
                               int64_t n_channels, int64_t length)
{
	for (int64_t i = 0; i < length * size; i += 2 * VECTOR_BYTES) {
		if (n_channels == 2)
			deinterleave_block(size, 2, 2, dst + i, dst_pitch, src + 2 * i);
		else if (n_channels == 3)
			deinterleave_block(size, 3, 3, dst + i, dst_pitch, src + 3 * i);
		else
			deinterleave_block(size, 4, 4, dst + i, dst_pitch, src + 4 * i);
	}
}

INLINE void interleave_sized(int64_t size, char *dst, const char *src, int64_t src_pitch,
                             int64_t n_channels, int64_t length)
{
	for (int64_t i = 0; i < length * size; i += 2 * VECTOR_BYTES) {
		if (n_channels == 2)
			interleave_block(size, 2, dst + 2 * i, src + i, src_pitch);
		else if (n_channels == 3)
			interleave_block(size, 3, dst + 3 * i, src + i, src_pitch);
		else
			interleave_block(size, 4, dst + 4 * i, src + i, src_pitch);
	}
}

KERNEL void deinterleave(char *dst, int64_t dst_pitch, const char *src, int64_t src_pitch UNUSED,
                         int64_t size, int64_t n_columns, int64_t n_rows)
{
	WITH_CONSTANT_SIZE(deinterleave_sized, size, dst, dst_pitch, src, n_rows, n_columns);
}

KERNEL void interleave(char *dst, int64_t dst_pitch UNUSED, const char *src, int64_t src_pitch,
                       int64_t size, int64_t n_columns, int64_t n_rows)
{
	WITH_CONSTANT_SIZE(interleave_sized, size, dst, src, src_pitch, n_columns, n_rows);
}
