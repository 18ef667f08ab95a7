/*
 * A model of src/device/cuda/cvt.cu, from the PTX manual. It shares no code with the conversions
 * that it is tested against. The manual promises a NaN neither its sign nor its payload, so here it
 * loses both.
 */
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/standin/shim.h"

/* From STANDIN_GENERATION. */
static unsigned modelled_generation;
#define GENERATION modelled_generation

struct cvt_format {
	int n_bits, n_mantissa_bits, lowest_exponent;
	uint32_t largest;  /* finite magnitude */
	uint32_t overflow; /* what anything larger becomes */
};

static constexpr cvt_format CVT_F16 = { 16, 10, -14, 0x7bff, 0x7c00 };
static constexpr cvt_format CVT_BF16 = { 16, 7, -126, 0x7f7f, 0x7f80 };
static constexpr cvt_format CVT_E4M3 = { 8, 3, -6, 0x7e, 0x7e };

static __forceinline__ double cvt_power_of_two(int exponent)
{
	uint64_t bits = static_cast<uint64_t>(exponent + 1023) << 52;
	double power;

	memcpy(&power, &bits, sizeof(power));
	return power;
}

static __forceinline__ uint32_t cvt_encode(const cvt_format &format, float value)
{
	uint32_t sign = 1U << (format.n_bits - 1);
	uint32_t bits;
	uint32_t code;
	int exponent;

	if (isnan(value))
		return sign - 1;
	if (isinf(value))
		return (value < 0 ? sign : 0) | format.overflow;

	memcpy(&bits, &value, sizeof(bits));
	exponent = static_cast<int>(bits >> 23 & 0xff) - 127;
	if (exponent < format.lowest_exponent)
		exponent = format.lowest_exponent;
	code = static_cast<uint32_t>(
		rint(fabsf(value) * cvt_power_of_two(format.n_mantissa_bits - exponent)));
	code += static_cast<uint32_t>(exponent - format.lowest_exponent) << format.n_mantissa_bits;
	return (bits >> 31 ? sign : 0) | (code > format.largest ? format.overflow : code);
}

static __forceinline__ float cvt_decode(const cvt_format &format, uint32_t bits)
{
	uint32_t sign = 1U << (format.n_bits - 1);
	uint32_t code = bits & (sign - 1);
	uint32_t binade = code >> format.n_mantissa_bits;
	uint32_t n_doublings = binade > 0 ? binade - 1 : 0;
	double magnitude = (code - (n_doublings << format.n_mantissa_bits)) *
	                   cvt_power_of_two(format.lowest_exponent - format.n_mantissa_bits +
	                                    static_cast<int>(n_doublings));

	if (code > format.overflow)
		return nanf("0x3fffff");
	if (code > format.largest)
		magnitude = INFINITY;
	return static_cast<float>(bits & sign ? -magnitude : magnitude);
}

static __forceinline__ void cvt_require(unsigned generation)
{
	if (modelled_generation < generation)
		abort();
}

static inline bool is_unordered(float2 values)
{
	return isunordered(values.x, values.y);
}

static inline float2 cvt_f32_f16x2(uint32_t pair)
{
	return { cvt_decode(CVT_F16, pair), cvt_decode(CVT_F16, pair >> 16) };
}

static inline uint32_t cvt_f16x2_f32(float2 values)
{
	return cvt_encode(CVT_F16, values.x) | cvt_encode(CVT_F16, values.y) << 16;
}

static inline uint32_t cvt_bf16x2_f32(float2 values)
{
	cvt_require(80);
	return cvt_encode(CVT_BF16, values.x) | cvt_encode(CVT_BF16, values.y) << 16;
}

static inline uint16_t cvt_e4m3x2_f32(float2 values)
{
	cvt_require(89);
	return static_cast<uint16_t>(cvt_encode(CVT_E4M3, values.x) | cvt_encode(CVT_E4M3, values.y)
	                                                                      << 8);
}

static inline uint32_t cvt_f16x2_e4m3x2(uint16_t pair)
{
	cvt_require(89);
	return cvt_f16x2_f32({ cvt_decode(CVT_E4M3, pair), cvt_decode(CVT_E4M3, pair >> 8U) });
}
