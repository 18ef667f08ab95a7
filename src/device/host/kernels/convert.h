/* Part of set.h: the steps of conversion.h, each with the bits of tensor/scalar.h. */
#pragma once

#include "src/device/host/kernels/wide.h"

/* Drops the imaginary parts, or adds them as zeros. */
INLINE void resize_vector(int64_t dst_size, int64_t src_size, char *dst, const char *src)
{
	if (MAX(dst_size, src_size) <= 8) {
		vector words = load_words(src_size, src);

		store_words(dst_size, dst, dst_size == 2 ? words & 0xffff : words);
		return;
	}
	for (int64_t i = 0; i < VECTOR_WORDS; i++) {
		memcpy(dst + i * dst_size, src + i * src_size, 8);
		memset(dst + i * dst_size + 8, 0, dst_size - 8);
	}
}

INLINE void convert_wide(enum dtype to, enum dtype from, char *dst, const char *src)
{
	store_wide(scalar_size(to), dst, load_wide(to, from, src));
	store_wide(scalar_size(to), dst + WIDE_LANES * scalar_size(to),
	           load_wide(to, from, src + WIDE_LANES * scalar_size(from)));
}

INLINE void convert_vector(enum dtype to, enum dtype from, char *dst, const char *src)
{
	int64_t dst_size = scalar_size(to);
	int64_t src_size = scalar_size(from);

	if (scalar_part(to) == scalar_part(from)) {
		resize_vector(dst_size, src_size, dst, src);
	} else if (is_wide(to, from) && src_size == 2) {
		vector floats = load_floats(from, src);

		convert_wide(to, DTYPE_FLOAT32, dst, (const char *)&floats);
	} else if (is_wide(to, from)) {
		convert_wide(to, from, dst, src);
	} else if (to == DTYPE_BFLOAT16 && scalar_kind(from) != DTYPE_KIND_FLOAT) {
		vector_store_uint16(dst, round_number_to_bfloat16(load_floats(from, src)) >> 16);
	} else if (scalar_kind(to) == DTYPE_KIND_FLOAT || scalar_kind(from) == DTYPE_KIND_FLOAT) {
		store_floats(to, dst, load_floats(from, src));
	} else {
		store_integers(to, dst, load_integers(from, src));
	}
}

/* Each store is as wide as the one that made its bytes, so that they stay in a register. */
INLINE void put_converted(char *dst, const char *converted, int64_t n_bytes, int64_t n_stores,
                          bool streams)
{
	int64_t width = MIN(n_bytes / n_stores, VECTOR_BYTES);

	UNROLLED
	for (int64_t i = 0; i < n_bytes; i += width) {
		if (streams)
			bytes_stream(dst + i, converted + i, width);
		else
			memcpy(dst + i, converted + i, width);
	}
}

INLINE void convert_row(enum dtype to, enum dtype from, char *dst, const char *src,
                        int64_t n_elements, bool streams)
{
	int64_t dst_size = scalar_size(to);
	int64_t src_size = scalar_size(from);
	int64_t last = n_elements - VECTOR_WORDS;

	/* The last vector may overlap the one before it. */
	for (int64_t i = 0; i < n_elements; i += VECTOR_WORDS) {
		alignas(vector) char converted[VECTOR_WORDS * LANE_BYTES];
		int64_t at = MIN(i, last);

		prefetch_ahead(src + at * src_size, VECTOR_WORDS * src_size);
		convert_vector(to, from, converted, src + at * src_size);
		if (!streams)
			prefetch_ahead(dst + at * dst_size, VECTOR_WORDS * dst_size);
		put_converted(dst + at * dst_size, converted, VECTOR_WORDS * dst_size,
		              is_wide(to, from) ? 2 : 1, streams);
	}
}

/* The bits that a float's flags flip, for every element of a vector. */
INLINE vector flipped_bits(enum dtype dtype, unsigned flags)
{
	struct scalar_type type = scalar_type_of(dtype, flags & LAYOUT_CONJUGATE,
	                                         flags & LAYOUT_NEGATE);
	char lane[LANE_BYTES];
	uint64_t words[2];

	scalar_pack(type, scalar_apply_flags(type, (struct scalar){ 0 }), &words[0], &words[1]);
	UNROLLED
	for (int64_t i = 0; i < LANE_BYTES; i += scalar_size(dtype))
		memcpy(lane + i, words, scalar_size(dtype));
	return vector_load_lanes(lane, 0);
}

/* Elements are split or extended to words, except where a carry must cross 64 bits. */
INLINE void apply_flags(enum dtype dtype, unsigned flags, char *dst, const char *src,
                        int64_t n_elements, bool streams)
{
	int64_t word_size = MIN(scalar_size(dtype), 4);
	int64_t step = word_size * VECTOR_WORDS;
	int64_t n_bytes = n_elements * scalar_size(dtype);
	vector flipped = flipped_bits(dtype, flags) & UINT32_MAX >> (32 - 8 * word_size);

	for (int64_t i = 0; i < n_bytes; i += step) {
		int64_t at = MIN(i, n_bytes - step);
		vector words = load_words(word_size, src + at);
		alignas(vector) char flagged[VECTOR_BYTES];

		if (scalar_kind(scalar_part(dtype)) == DTYPE_KIND_FLOAT)
			store_words(word_size, flagged, words ^ flipped);
		else if (scalar_size(dtype) == 8)
			vector_store(flagged, (vector)(0 - (wide_uint64)words));
		else
			store_integers(dtype, flagged, -words);
		put_converted(dst + at, flagged, step, 1, streams);
	}
}

/* X(to, from) */
#define BOTH_WAYS(X, a, b) X(a, b) X(b, a)

// clang-format off
#define WITH_SMALL_INTEGERS(F, X, other) \
	F(X, other, BOOL) F(X, other, INT8) F(X, other, UINT8) F(X, other, INT16) F(X, other, UINT16)

#define WITH_FLOAT8(X, other)                                                    \
	BOTH_WAYS(X, other, FLOAT8_E4M3FN) BOTH_WAYS(X, other, FLOAT8_E5M2)      \
	BOTH_WAYS(X, other, FLOAT8_E4M3FNUZ) BOTH_WAYS(X, other, FLOAT8_E5M2FNUZ) \
	BOTH_WAYS(X, other, FLOAT8_E8M0FNU)

#define TO_OTHER(X, other, dtype) X(dtype, other)

/* Every real dtype to and from its common forms, and every complex one to and from its part. */
#define COMMON_CONVERSIONS(X)                                                                \
	WITH_SMALL_INTEGERS(BOTH_WAYS, X, INT32) BOTH_WAYS(X, INT32, UINT32)                 \
	BOTH_WAYS(X, INT32, INT64) BOTH_WAYS(X, INT32, UINT64)                               \
	WITH_SMALL_INTEGERS(BOTH_WAYS, X, FLOAT32) WITH_FLOAT8(X, FLOAT32)                   \
	BOTH_WAYS(X, FLOAT32, INT32) BOTH_WAYS(X, FLOAT32, UINT32)                           \
	BOTH_WAYS(X, FLOAT32, INT64) BOTH_WAYS(X, FLOAT32, UINT64)                           \
	BOTH_WAYS(X, FLOAT32, FLOAT16) BOTH_WAYS(X, FLOAT32, BFLOAT16)                       \
	BOTH_WAYS(X, FLOAT32, FLOAT64) BOTH_WAYS(X, FLOAT16, COMPLEX32)                      \
	BOTH_WAYS(X, FLOAT32, COMPLEX64) BOTH_WAYS(X, FLOAT64, COMPLEX128)

/* The pairs that a common form would get wrong. */
#define WIDE_CONVERSIONS(X)                                                                  \
	WITH_SMALL_INTEGERS(TO_OTHER, X, FLOAT64)                                            \
	BOTH_WAYS(X, FLOAT64, INT32) BOTH_WAYS(X, FLOAT64, UINT32)                           \
	BOTH_WAYS(X, FLOAT64, INT64) BOTH_WAYS(X, FLOAT64, UINT64)                           \
	BOTH_WAYS(X, INT64, UINT64) X(INT64, UINT32) X(UINT64, UINT32)                       \
	X(BOOL, INT64) X(BOOL, UINT64)

/* Shortcuts, for what models use. */
#define HALF_CONVERSIONS(X, half)                                                            \
	WITH_FLOAT8(X, half) BOTH_WAYS(X, half, UINT8) BOTH_WAYS(X, half, INT32)             \
	BOTH_WAYS(X, half, FLOAT64) BOTH_WAYS(X, half, INT64) BOTH_WAYS(X, half, INT16)

#define CONVERSIONS(X)                                                                       \
	COMMON_CONVERSIONS(X) WIDE_CONVERSIONS(X) BOTH_WAYS(X, FLOAT16, BFLOAT16)            \
	HALF_CONVERSIONS(X, FLOAT16) HALF_CONVERSIONS(X, BFLOAT16)                           \
	BOTH_WAYS(X, INT16, INT64)

#define LAYOUT_BOTH (LAYOUT_CONJUGATE | LAYOUT_NEGATE)
#define COMPLEX_FLAGS(X, dtype) X(dtype, CONJUGATE) X(dtype, NEGATE) X(dtype, BOTH)

/* X(dtype, flags) */
#define FLAGS(X)                                                                             \
	X(INT8, NEGATE) X(INT16, NEGATE) X(INT32, NEGATE) X(INT64, NEGATE)                   \
	X(UINT8, NEGATE) X(UINT16, NEGATE) X(UINT32, NEGATE) X(UINT64, NEGATE)               \
	X(FLOAT16, NEGATE) X(BFLOAT16, NEGATE) X(FLOAT32, NEGATE) X(FLOAT64, NEGATE)         \
	COMPLEX_FLAGS(X, COMPLEX32) COMPLEX_FLAGS(X, COMPLEX64) COMPLEX_FLAGS(X, COMPLEX128)
// clang-format on

#define CONVERSION_FUNCTION(to, from)                                                        \
	KERNEL void convert_##from##_to_##to(char *dst, const char *src, int64_t n_elements, \
	                                     bool streams)                                   \
	{                                                                                    \
		convert_row(DTYPE_##to, DTYPE_##from, dst, src, n_elements, streams);        \
	}

#define FLAGS_FUNCTION(dtype, flags)                                                           \
	KERNEL void apply_##flags##_to_##dtype(char *dst, const char *src, int64_t n_elements, \
	                                       bool streams)                                   \
	{                                                                                      \
		apply_flags(DTYPE_##dtype, LAYOUT_##flags, dst, src, n_elements, streams);     \
	}

#define CONVERSION_ENTRY(to, from) [DTYPE_##to][DTYPE_##from] = convert_##from##_to_##to,
#define FLAGS_ENTRY(dtype, flags) [DTYPE_##dtype][LAYOUT_##flags] = apply_##flags##_to_##dtype,

CONVERSIONS(CONVERSION_FUNCTION)
FLAGS(FLAGS_FUNCTION)
