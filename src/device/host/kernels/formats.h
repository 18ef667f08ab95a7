/* Part of set.h: every real dtype to and from the two common forms, words of int32 or float32. */
#pragma once

/* The traits of a constant dtype must fold before a kernel's dead branches pile up. */
#define SCALAR_FUNCTION static ALWAYS_INLINE
#include "src/tensor/scalar.h"

#define VECTOR_WORDS (VECTOR_BYTES / 4)

typedef int32_t signed_vector __attribute__((vector_size(sizeof(vector))));
typedef float float_vector __attribute__((vector_size(sizeof(vector))));

/* VECTOR_WORDS elements of 64 bits, anywhere in memory. Too large for arithmetic in registers. */
#define STORED_WIDE __attribute__((vector_size(2 * sizeof(vector)), aligned(1), may_alias))
typedef int64_t stored_int64 STORED_WIDE;
typedef uint64_t stored_uint64 STORED_WIDE;
typedef double stored_float64 STORED_WIDE;

INLINE vector vector_of(uint32_t word)
{
	return (vector){ 0 } + word;
}

INLINE vector vector_select(signed_vector mask, vector if_set, vector if_clear)
{
	return ((vector)mask & if_set) | (~(vector)mask & if_clear);
}

/* Zero-extends elements of @size bytes, or keeps their low words. */
INLINE vector load_words(int64_t size, const char *src)
{
	if (size == 8)
		return __builtin_convertvector(*(const stored_uint64 *)src, vector);
	return size == 1   ? vector_load_uint8(src)
	       : size == 2 ? vector_load_uint16(src)
	                   : vector_load(src);
}

/* The inverse. Each word must fit its element. */
INLINE void store_words(int64_t size, char *dst, vector words)
{
	if (size == 1)
		vector_store_uint8(dst, words);
	else if (size == 2)
		vector_store_uint16(dst, words);
	else if (size == 4)
		vector_store(dst, words);
	else
		*(stored_uint64 *)dst = __builtin_convertvector(words, stored_uint64);
}

INLINE vector load_integers(enum dtype dtype, const char *src)
{
	int size = (int)scalar_size(dtype);
	vector words = load_words(size, src);

	if (dtype == DTYPE_BOOL)
		return (vector)(words != 0) & 1;
	if (scalar_kind(dtype) == DTYPE_KIND_SIGNED && size < 4)
		return (vector)((signed_vector)(words << (32 - 8 * size)) >> (32 - 8 * size));
	return words;
}

INLINE void store_integers(enum dtype dtype, char *dst, vector words)
{
	int size = (int)scalar_size(dtype);

	if (dtype == DTYPE_BOOL)
		store_words(size, dst, (vector)(words != 0) & 1);
	else if (size == 8)
		*(stored_int64 *)dst = __builtin_convertvector((signed_vector)words, stored_int64);
	else
		store_words(size, dst, words & UINT32_MAX >> (32 - 8 * size));
}

/* For anything but NaN. The result is in the high half. */
INLINE vector round_number_to_bfloat16(vector bits)
{
	return bits + 0x7fff + (bits >> 16 & 1);
}

/* The processors' own instruction for this flushes subnormals to zero. */
INLINE vector round_to_bfloat16(vector bits)
{
	signed_vector is_nan = (signed_vector)(bits & 0x7fffffff) > 0x7f800000;

	return vector_select(is_nan, bits | 0x400000, round_number_to_bfloat16(bits)) >> 16;
}

/*
 * The float32 whose last place is worth the format's smallest subnormal. Added to a small value, it
 * leaves that value's subnormal in the low bits, rounded to nearest even.
 */
INLINE vector subnormal_anchor(struct float8_format format)
{
	return vector_of((128 + 23 - format.bias - format.n_mantissa_bits) << 23);
}

INLINE vector widen_float8(struct float8_format format, vector bytes)
{
	vector anchor = subnormal_anchor(format);
	vector magnitude = bytes & 0x7f;
	vector normal = (magnitude << (23 - format.n_mantissa_bits)) + ((127 - format.bias) << 23);
	vector subnormal = (vector)((float_vector)(anchor | magnitude) - (float_vector)anchor);
	vector bits = vector_select((signed_vector)magnitude < 1 << format.n_mantissa_bits,
	                            subnormal, normal);
	vector sign = (bytes & 0x80) << 24;

	if (format.is_unsigned_zero)
		return vector_select(bytes == 0x80, vector_of(0x7fc00000), sign | bits);

	bits = vector_select((signed_vector)magnitude > (int32_t)format.largest,
	                     vector_of(0x7fc00000), bits);
	if (format.overflow > format.largest)
		bits = vector_select(magnitude == format.overflow, vector_of(0x7f800000), bits);
	return sign | bits;
}

INLINE vector round_to_float8(struct float8_format format, vector bits)
{
	uint32_t n_dropped = 23 - format.n_mantissa_bits;
	vector anchor = subnormal_anchor(format);
	vector magnitude = bits & 0x7fffffff;
	vector normal = (magnitude - ((127 - format.bias) << 23) + (1U << (n_dropped - 1)) - 1 +
	                 (magnitude >> n_dropped & 1)) >>
	                n_dropped;
	vector subnormal = (vector)((float_vector)magnitude + (float_vector)anchor) - anchor;
	vector rounded = vector_select(
		(signed_vector)magnitude < (int32_t)(128 - format.bias) << 23, subnormal, normal);
	vector sign = bits >> 24 & 0x80;

	rounded = vector_select((signed_vector)rounded > (int32_t)format.largest,
	                        vector_of(format.overflow), rounded);
	if (format.is_unsigned_zero)
		return (sign & (vector)(rounded != 0)) | rounded;
	return sign |
	       vector_select((signed_vector)magnitude > 0x7f800000, vector_of(0x7f), rounded);
}

INLINE vector widen_exponents(vector bytes)
{
	return bytes << 23 | ((vector)(((bytes + 1) & 0xfe) == 0) & 0x400000);
}

INLINE vector round_to_exponents(vector bits)
{
	signed_vector magnitude = (signed_vector)(bits & 0x7fffffff);
	vector rounded = ((vector)magnitude + 0x400000) >> 23 & (vector)(magnitude >= 0x600000);

	return vector_select(magnitude >= 0x7f800000, vector_of(0xff), rounded);
}

/* To an integer of at most 16 bits, whose ends are floats too. */
INLINE vector clamp_floats(enum dtype dtype, float_vector floats)
{
	bool is_signed = scalar_kind(dtype) == DTYPE_KIND_SIGNED;
	float end = (float)(1 << (8 * scalar_size(dtype) - is_signed));
	float_vector least = (float_vector){ 0 } - (is_signed ? end : 0);
	float_vector most = (float_vector){ 0 } + (end - 1);

	return (vector) __builtin_convertvector(
		(float_vector)vector_clamp((vector)floats, (vector)least, (vector)most),
		signed_vector);
}

/* To an integer of 32 bits. NaN fails all three comparisons, which leaves 0. */
INLINE vector saturate_floats(enum dtype dtype, float_vector floats)
{
	bool is_signed = scalar_kind(dtype) == DTYPE_KIND_SIGNED;
	int64_t end = INT64_C(1) << (8 * scalar_size(dtype) - is_signed);
	int64_t least = is_signed ? -end : 0;
	vector is_high = (vector)(floats >= (float)end);
	vector is_low = (vector)(floats <= (float)least);
	float_vector inside = (float_vector)((vector)floats & (vector)(floats > (float)least) &
	                                     ~is_high);
	vector words = dtype == DTYPE_UINT32
	                       ? __builtin_convertvector(inside, vector)
	                       : (vector) __builtin_convertvector(inside, signed_vector);

	return words | (is_high & (uint32_t)(end - 1)) | (is_low & (uint32_t)least);
}

INLINE vector load_floats(enum dtype dtype, const char *src)
{
	switch (dtype) {
	case DTYPE_FLOAT32:
		return vector_load(src);
	case DTYPE_FLOAT16:
		return vector_load_float16(src);
	case DTYPE_BFLOAT16:
		return vector_load_uint16(src) << 16;
	case DTYPE_FLOAT64:
		return (vector) __builtin_convertvector(*(const stored_float64 *)src, float_vector);
	case DTYPE_INT64:
		return (vector) __builtin_convertvector(*(const stored_int64 *)src, float_vector);
	case DTYPE_UINT64:
		return (vector) __builtin_convertvector(*(const stored_uint64 *)src, float_vector);
	case DTYPE_UINT32:
		return (vector) __builtin_convertvector(vector_load(src), float_vector);
	case DTYPE_FLOAT8_E8M0FNU:
		return widen_exponents(vector_load_uint8(src));
	default:
		if (scalar_kind(dtype) == DTYPE_KIND_FLOAT)
			return widen_float8(float8_format_of(dtype), vector_load_uint8(src));
		return (vector) __builtin_convertvector((signed_vector)load_integers(dtype, src),
		                                        float_vector);
	}
}

/* To anything but a 64-bit integer. */
INLINE void store_floats(enum dtype dtype, char *dst, vector floats)
{
	if (dtype == DTYPE_FLOAT32)
		vector_store(dst, floats);
	else if (dtype == DTYPE_FLOAT16)
		vector_store_float16(dst, floats);
	else if (dtype == DTYPE_BFLOAT16)
		vector_store_uint16(dst, round_to_bfloat16(floats));
	else if (dtype == DTYPE_FLOAT64)
		*(stored_float64 *)dst = __builtin_convertvector((float_vector)floats,
		                                                 stored_float64);
	else if (dtype == DTYPE_FLOAT8_E8M0FNU)
		vector_store_uint8(dst, round_to_exponents(floats));
	else if (scalar_kind(dtype) == DTYPE_KIND_FLOAT)
		vector_store_uint8(dst, round_to_float8(float8_format_of(dtype), floats));
	else if (dtype == DTYPE_BOOL)
		store_integers(dtype, dst, floats << 1);
	else if (scalar_size(dtype) < 4)
		store_integers(dtype, dst, clamp_floats(dtype, (float_vector)floats));
	else
		store_integers(dtype, dst, saturate_floats(dtype, (float_vector)floats));
}
