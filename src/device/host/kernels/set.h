/*
 * The kernels, written once. The file of an instruction set includes this after it has defined:
 *
 *   KERNEL                      how to declare a function that may use the set
 *   INLINE                      the same, always inlined, so that constant arguments specialise it
 *   vector                      32-bit words, in one or more lanes of LANE_BYTES
 *   bytes_stream                an aligned copy past the cache, of an eighth of a vector up to one
 *   vector_load_lanes           a load and a store with the lanes a given distance apart
 *   vector_store_lanes
 *   vector_transpose_lanes      of as many vectors as one has lanes
 *   vector_zip                  within each lane: a0 b0 a1 b1 ..., from the low or the high halves
 *   vector_unzip                within each lane: the even or the odd elements of a, then of b
 *   vector_load_uint8           a load and a store with 8 bits in memory for each word, which fits
 *   vector_store_uint8
 *   vector_load_uint16          the same with 16 bits
 *   vector_store_uint16
 *   vector_load_float16         the same, with float32 in the words
 *   vector_store_float16
 *   vector_load_doubles         a load of half a vector of float32, as float64
 *   vector_clamp                of float32, between two ends; NaN becomes 0
 */
#pragma once

#include <stdalign.h>
#include <string.h>

#define VECTOR_BYTES ((int64_t)sizeof(vector))

#define VECTOR_LANES (VECTOR_BYTES / LANE_BYTES)

/* An array of vectors stays in registers only if the loops over it are unrolled. */
#define UNROLLED _Pragma("GCC unroll 16")

INLINE vector vector_load(const char *src)
{
	vector value;

	memcpy(&value, src, sizeof(value));
	return value;
}

INLINE void vector_store(char *dst, vector value)
{
	memcpy(dst, &value, sizeof(value));
}

/* Any address will do: a prefetch never faults. */
INLINE void prefetch(const char *base, int64_t offset)
{
	__builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset));
}

/* Asks for the lines that the same @n_bytes will need AHEAD_BYTES further on. */
INLINE void prefetch_ahead(const char *address, int64_t n_bytes)
{
	UNROLLED
	for (int64_t i = 0; i < n_bytes; i += CACHE_LINE_BYTES)
		prefetch(address, AHEAD_BYTES + i);
}

/* Calls @function with @size, an element's, as a constant first argument. */
#define WITH_CONSTANT_SIZE(function, size, ...)   \
	((size) == 1   ? function(1, __VA_ARGS__) \
	 : (size) == 2 ? function(2, __VA_ARGS__) \
	 : (size) == 4 ? function(4, __VA_ARGS__) \
	 : (size) == 8 ? function(8, __VA_ARGS__) \
	               : function(16, __VA_ARGS__))

#include "src/device/host/kernels/convert.h"
#include "src/device/host/kernels/elements.h"
#include "src/device/host/kernels/rows.h"
#include "src/device/host/kernels/shuffle.h"
#include "src/device/host/kernels/stream.h"

#define KERNEL_SET(set_name)                                                                       \
	{                                                                                          \
		.name = (set_name), .copy_rows = copy_rows, .fetch_rows = fetch_rows,              \
		.stream_rows = stream_rows, .copy_elements = copy_elements,                        \
		.transpose = transpose, .interleave = interleave, .deinterleave = deinterleave,    \
		.stream_transpose = stream_transpose,                                              \
		.conversions = { CONVERSIONS(CONVERSION_ENTRY) }, .flags = { FLAGS(FLAGS_ENTRY) }, \
	}
