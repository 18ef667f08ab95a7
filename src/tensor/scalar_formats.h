/*
 * Part of scalar.h: the formats of real numbers, each to and from its neighbour.
 *
 * A NaN keeps its sign and the top of its payload and becomes quiet, except that bfloat16 widens by
 * a plain shift and that the 8-bit floats carry no payload.
 */
#pragma once

#include "src/tensor/dtype.h"

#ifndef SCALAR_FUNCTION
#define SCALAR_FUNCTION static inline
#endif
#ifndef SCALAR_LEADING_ZEROS
#define SCALAR_LEADING_ZEROS __builtin_clzll
#endif

/* @value / 2^@n_bits, rounded to nearest even. @n_bits is from 1 to 31. */
SCALAR_FUNCTION uint32_t scalar_shift_to_even(uint32_t value, uint32_t n_bits)
{
	return (value + (1U << (n_bits - 1)) - 1 + ((value >> n_bits) & 1)) >> n_bits;
}

/* The same, with @n_bits from 1 to 63. */
SCALAR_FUNCTION uint64_t scalar_shift_wide_to_even(uint64_t value, uint32_t n_bits)
{
	uint64_t kept = value >> n_bits;

	return kept + ((value << (64 - n_bits) | (kept & 1)) > UINT64_C(1) << 63);
}

/* The nearest float to @value, in a format where that is normal. */
SCALAR_FUNCTION uint64_t float_from_unsigned(uint64_t value, uint32_t n_mantissa_bits,
                                             uint32_t bias)
{
	uint32_t n_zeros;

	if (value == 0)
		return 0;

	/* The leading one is added to the exponent, and so is a carry out of the mantissa. */
	n_zeros = (uint32_t)SCALAR_LEADING_ZEROS(value);
	return ((uint64_t)(bias + 62 - n_zeros) << n_mantissa_bits) +
	       scalar_shift_wide_to_even(value << n_zeros, 63 - n_mantissa_bits);
}

/* The float32 of a finite magnitude, in a format with fewer exponent bits. */
SCALAR_FUNCTION uint32_t float32_widen(uint32_t magnitude, uint32_t n_mantissa_bits, uint32_t bias)
{
	if (magnitude >> n_mantissa_bits == 0)
		return (uint32_t)float_from_unsigned(magnitude, 23, 128 - bias - n_mantissa_bits);
	return (magnitude << (23 - n_mantissa_bits)) + ((127 - bias) << 23);
}

/* The inverse. What is too large gives more than the format's largest magnitude. */
SCALAR_FUNCTION uint32_t float32_narrow(uint32_t magnitude, uint32_t n_mantissa_bits, uint32_t bias)
{
	uint32_t exponent = magnitude >> 23;
	uint32_t lowest_normal = 128 - bias;
	uint32_t n_dropped = 23 - n_mantissa_bits;

	if (exponent >= lowest_normal)
		return scalar_shift_to_even(magnitude - ((127 - bias) << 23), n_dropped);
	if (exponent < lowest_normal - n_mantissa_bits - 1)
		return 0;
	return scalar_shift_to_even((magnitude & 0x7fffff) | 0x800000,
	                            n_dropped + lowest_normal - exponent);
}

SCALAR_FUNCTION uint32_t float32_from_bfloat16(uint16_t bits)
{
	return (uint32_t)bits << 16;
}

SCALAR_FUNCTION uint16_t bfloat16_from_float32(uint32_t bits)
{
	if ((bits & 0x7fffffff) > 0x7f800000)
		return (uint16_t)(bits >> 16 | 0x40);
	return (uint16_t)scalar_shift_to_even(bits, 16);
}

SCALAR_FUNCTION uint32_t float32_from_float16(uint16_t bits)
{
	uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
	uint32_t magnitude = bits & 0x7fff;

	if (magnitude >= 0x7c00)
		return sign | 0x7f800000 | magnitude << 13 | (magnitude > 0x7c00 ? 0x400000 : 0);
	return sign | float32_widen(magnitude, 10, 15);
}

SCALAR_FUNCTION uint16_t float16_from_float32(uint32_t bits)
{
	uint32_t sign = bits >> 16 & 0x8000;
	uint32_t magnitude = bits & 0x7fffffff;
	uint32_t rounded = float32_narrow(magnitude, 10, 15);

	if (magnitude > 0x7f800000)
		return (uint16_t)(sign | 0x7e00 | (magnitude >> 13 & 0x3ff));
	return (uint16_t)(sign | (rounded < 0x7c00 ? rounded : 0x7c00));
}

/* The 8-bit floats that have a sign. */
struct float8_format {
	uint32_t n_mantissa_bits, bias;
	uint32_t largest;      /* finite magnitude */
	uint32_t overflow;     /* what anything larger becomes: the largest, infinity or NaN */
	bool is_unsigned_zero; /* the bits of minus zero are the one NaN */
};

SCALAR_FUNCTION struct float8_format float8_format_of(enum dtype dtype)
{
	const struct float8_format e4m3fn = { 3, 7, 0x7e, 0x7e, false };
	const struct float8_format e5m2 = { 2, 15, 0x7b, 0x7c, false };
	const struct float8_format e4m3fnuz = { 3, 8, 0x7f, 0x80, true };
	const struct float8_format e5m2fnuz = { 2, 16, 0x7f, 0x80, true };

	if (dtype == DTYPE_FLOAT8_E4M3FN)
		return e4m3fn;
	if (dtype == DTYPE_FLOAT8_E5M2)
		return e5m2;
	if (dtype == DTYPE_FLOAT8_E4M3FNUZ)
		return e4m3fnuz;
	return e5m2fnuz;
}

SCALAR_FUNCTION uint32_t float32_from_float8(struct float8_format format, uint32_t bits)
{
	uint32_t sign = (bits & 0x80) << 24;
	uint32_t magnitude = bits & 0x7f;

	if (format.is_unsigned_zero && bits == 0x80)
		return 0x7fc00000;
	if (magnitude > format.largest)
		return sign | (magnitude == format.overflow ? 0x7f800000 : 0x7fc00000);
	return sign | float32_widen(magnitude, format.n_mantissa_bits, format.bias);
}

SCALAR_FUNCTION uint32_t float8_from_float32(struct float8_format format, uint32_t bits)
{
	uint32_t sign = bits >> 24 & 0x80;
	uint32_t magnitude = bits & 0x7fffffff;
	uint32_t rounded = float32_narrow(magnitude, format.n_mantissa_bits, format.bias);

	if (magnitude > 0x7f800000)
		return format.is_unsigned_zero ? 0x80 : sign | 0x7f;
	if (format.is_unsigned_zero && rounded == 0)
		return 0;
	return sign | (rounded > format.largest ? format.overflow : rounded);
}

/* float8_e8m0fnu is an exponent alone. Its smallest value, 2^-127, is subnormal in float32. */
SCALAR_FUNCTION uint32_t float32_from_exponent(uint32_t bits)
{
	return bits << 23 | (bits == 0 || bits == 0xff ? 0x400000 : 0);
}

SCALAR_FUNCTION uint32_t exponent_from_float32(uint32_t bits)
{
	uint32_t magnitude = bits & 0x7fffffff;

	if (magnitude >= 0x7f800000)
		return 0xff;
	return magnitude < 0x600000 ? 0 : (magnitude + 0x400000) >> 23;
}

#define FLOAT64_SIGN (UINT64_C(1) << 63)
#define FLOAT64_INFINITY (UINT64_C(0x7ff) << 52)
#define FLOAT64_MANTISSA ((UINT64_C(1) << 52) - 1)
#define FLOAT64_REBIAS ((UINT64_C(1023) - 127) << 52)

SCALAR_FUNCTION uint64_t float64_from_float32(uint32_t bits)
{
	uint64_t sign = (uint64_t)(bits >> 31) << 63;
	uint64_t magnitude = bits & 0x7fffffff;

	if (magnitude >= 0x7f800000)
		return sign | FLOAT64_INFINITY |
		       (magnitude | (magnitude > 0x7f800000 ? 0x400000 : 0)) << 29;
	if (magnitude < 0x800000)
		return sign | float_from_unsigned(magnitude, 52, 1023 - 149);
	return sign | ((magnitude << 29) + FLOAT64_REBIAS);
}

SCALAR_FUNCTION uint32_t float32_from_float64(uint64_t bits)
{
	uint32_t sign = (uint32_t)(bits >> 63) << 31;
	uint64_t magnitude = bits & ~FLOAT64_SIGN;
	uint64_t digits = (bits & FLOAT64_MANTISSA) | UINT64_C(1) << 52;
	uint32_t exponent = (uint32_t)(magnitude >> 52);

	if (magnitude > FLOAT64_INFINITY)
		return sign | 0x7fc00000 | (uint32_t)(digits >> 29);
	if (exponent > 1023 + 127)
		return sign | 0x7f800000;
	if (exponent >= 1023 - 126)
		return sign | (uint32_t)scalar_shift_wide_to_even(magnitude - FLOAT64_REBIAS, 29);
	if (exponent < 1023 - 150)
		return sign;
	return sign | (uint32_t)scalar_shift_wide_to_even(digits, 29 + 1023 - 126 - exponent);
}

/* Truncates, saturates, and turns NaN into 0. A negative result fills all 64 bits. */
SCALAR_FUNCTION uint64_t integer_from_float64(uint64_t bits, uint32_t n_bits, bool is_signed)
{
	bool is_negative = bits >> 63;
	uint64_t magnitude = bits & ~FLOAT64_SIGN;
	uint32_t exponent = (uint32_t)(magnitude >> 52);
	uint64_t limit = (UINT64_MAX >> (64 - n_bits + is_signed)) + is_negative;
	uint64_t whole;

	if (magnitude > FLOAT64_INFINITY || exponent < 1023 || (is_negative && !is_signed))
		return 0;

	whole = exponent > 1023 + 63 ? UINT64_MAX
	                             : (bits << 11 | UINT64_C(1) << 63) >> (1023 + 63 - exponent);
	whole = whole < limit ? whole : limit;
	return is_negative ? 0 - whole : whole;
}
