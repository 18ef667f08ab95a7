/*
 * What a conversion means: the one definition, compiled for the host and for the GPU. Every fast
 * path must give these bits, NaNs included. Only integer arithmetic is used, so that the result
 * does not depend on the caller's rounding or flush-to-zero mode.
 *
 * Values are passed as their bits. A NaN keeps its sign and the top of its payload and becomes
 * quiet, except that bfloat16 widens by a plain shift.
 */
#pragma once

#include <stdint.h>

#ifndef SCALAR_FUNCTION
#define SCALAR_FUNCTION static inline
#endif

/* @value / 2^@n_bits, rounded to nearest even. @n_bits is from 1 to 31. */
SCALAR_FUNCTION uint32_t scalar_shift_to_even(uint32_t value, uint32_t n_bits)
{
	return (value + (1U << (n_bits - 1)) - 1 + ((value >> n_bits) & 1)) >> n_bits;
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
	uint32_t magnitude = (uint32_t)(bits & 0x7fff) << 13;
	uint32_t rebias = (127U - 15) << 23;

	if (magnitude >= 0x1fU << 23)
		return sign | 0x7f800000 | magnitude | (magnitude > 0x1fU << 23 ? 0x400000 : 0);
	if (magnitude == 0)
		return sign;

	/* A subnormal float16 is a normal float32. */
	for (; magnitude < 1U << 23; magnitude <<= 1)
		rebias -= 1U << 23;
	return sign | (magnitude + rebias);
}

SCALAR_FUNCTION uint16_t float16_from_float32(uint32_t bits)
{
	uint32_t sign = bits >> 16 & 0x8000;
	uint32_t magnitude = bits & 0x7fffffff;
	uint32_t exponent = magnitude >> 23;

	if (magnitude > 0x7f800000)
		return (uint16_t)(sign | 0x7e00 | (magnitude >> 13 & 0x3ff));
	if (exponent > 127 + 15)
		return (uint16_t)(sign | 0x7c00);
	if (exponent >= 127 - 14)
		return (uint16_t)(sign | scalar_shift_to_even(magnitude - ((127U - 15) << 23), 13));
	if (exponent < 127 - 25)
		return (uint16_t)sign;
	return (uint16_t)(sign |
	                  scalar_shift_to_even((magnitude & 0x7fffff) | 0x800000, 126 - exponent));
}
