/* Part of set.h: conversions that need all 64 bits, so that a vector holds half as many. */
#pragma once

#include "src/device/host/kernels/formats.h"

#define WIDE_LANES (VECTOR_WORDS / 2)

#define WIDE_LANES_OF(type) \
	type __attribute__((vector_size(WIDE_LANES * sizeof(type)), aligned(1), may_alias))
typedef WIDE_LANES_OF(uint8_t) wide_uint8;
typedef WIDE_LANES_OF(uint16_t) wide_uint16;
typedef WIDE_LANES_OF(uint32_t) wide_uint32;
typedef WIDE_LANES_OF(uint64_t) wide_uint64;
typedef WIDE_LANES_OF(int32_t) wide_int32;
typedef WIDE_LANES_OF(int64_t) wide_int64;
typedef WIDE_LANES_OF(double) wide_float64;

/* Whether the common form of formats.h, int32 or float32, would change the result. */
INLINE bool is_wide(enum dtype to, enum dtype from)
{
	bool to_float = scalar_kind(to) == DTYPE_KIND_FLOAT;

	if (scalar_kind(from) == DTYPE_KIND_FLOAT)
		return !to_float && (scalar_size(to) == 8 || scalar_size(from) == 8);
	if (to_float)
		return scalar_size(to) == 8;
	if (to == DTYPE_BOOL)
		return scalar_size(from) == 8;
	return scalar_size(to) == 8 && (scalar_size(from) == 8 || from == DTYPE_UINT32);
}

INLINE wide_float64 load_doubles(enum dtype dtype, const char *src)
{
	switch (dtype) {
	case DTYPE_INT32:
		return __builtin_convertvector(*(const wide_int32 *)src, wide_float64);
	case DTYPE_UINT32:
		return __builtin_convertvector(*(const wide_uint32 *)src, wide_float64);
	case DTYPE_INT64:
		return __builtin_convertvector(*(const wide_int64 *)src, wide_float64);
	case DTYPE_UINT64:
		return __builtin_convertvector(*(const wide_uint64 *)src, wide_float64);
	case DTYPE_FLOAT32:
		return (wide_float64)vector_load_doubles(src);
	default:
		return *(const wide_float64 *)src;
	}
}

/* As saturate_floats(), to any integer. */
INLINE wide_uint64 saturate_doubles(enum dtype dtype, wide_float64 doubles)
{
	bool is_signed = scalar_kind(dtype) == DTYPE_KIND_SIGNED;
	uint64_t most = UINT64_MAX >> (64 - 8 * scalar_size(dtype) + is_signed);
	double end = 2 * (double)((most >> 1) + 1);
	double least = is_signed ? -end : 0;
	wide_uint64 is_high = (wide_uint64)(doubles >= end);
	wide_uint64 is_low = (wide_uint64)(doubles <= least);
	wide_float64 inside = (wide_float64)((wide_uint64)doubles & (wide_uint64)(doubles > least) &
	                                     ~is_high);
	wide_uint64 integers = dtype == DTYPE_UINT64
	                               ? __builtin_convertvector(inside, wide_uint64)
	                               : (wide_uint64) __builtin_convertvector(inside, wide_int64);

	return integers | (is_high & most) | (is_low & (is_signed ? ~most : 0));
}

INLINE wide_uint64 load_wide(enum dtype to, enum dtype from, const char *src)
{
	if (to == DTYPE_FLOAT64)
		return (wide_uint64)load_doubles(from, src);
	if (to == DTYPE_BOOL) {
		wide_uint64 bits = *(const wide_uint64 *)src << (from == DTYPE_FLOAT64 ? 1 : 0);

		return (bits | -bits) >> 63;
	}
	if (scalar_kind(from) == DTYPE_KIND_FLOAT)
		return saturate_doubles(to, load_doubles(from, src));
	if (from == DTYPE_UINT32)
		return __builtin_convertvector(*(const wide_uint32 *)src, wide_uint64);
	return *(const wide_uint64 *)src;
}

INLINE void store_wide(int64_t size, char *dst, wide_uint64 bits)
{
	if (size == 1)
		*(wide_uint8 *)dst = __builtin_convertvector(bits, wide_uint8);
	else if (size == 2)
		*(wide_uint16 *)dst = __builtin_convertvector(bits, wide_uint16);
	else if (size == 4)
		*(wide_uint32 *)dst = __builtin_convertvector(bits, wide_uint32);
	else
		*(wide_uint64 *)dst = bits;
}
