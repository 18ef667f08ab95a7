/*
 * The GPU's own conversions, each named for its PTX instruction. Of a pair, the first element is in
 * the low bits. All round to nearest even and keep subnormals, and a NaN gives some NaN. Part of
 * kernels.cu; on the CPU, the tests have a model in its place.
 */

/* As in sm_90. An instruction may be called only from the generation on that has it. */
#define GENERATION (__CUDA_ARCH__ / 10)

/* Whether either is a NaN, in one comparison. */
FUNCTION bool is_unordered(float2 values)
{
	uint32_t unordered;

	asm("{ .reg .pred p; setp.nan.f32 p, %1, %2; selp.u32 %0, 1, 0, p; }"
	    : "=r"(unordered)
	    : "f"(values.x), "f"(values.y));
	return unordered != 0;
}

FUNCTION float2 cvt_f32_f16x2(uint32_t pair)
{
	float2 values;

	asm("{ .reg .b16 low, high; mov.b32 { low, high }, %2;"
	    "  cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
	    : "=f"(values.x), "=f"(values.y)
	    : "r"(pair));
	return values;
}

FUNCTION uint32_t cvt_f16x2_f32(float2 values)
{
	uint32_t pair;

#if GENERATION >= GENERATION_16_BIT_PAIRS
	asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(values.x), "f"(values.y));
#else
	asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2;"
	    "  mov.b32 %0, { low, high }; }"
	    : "=r"(pair)
	    : "f"(values.x), "f"(values.y));
#endif
	return pair;
}

FUNCTION uint32_t cvt_bf16x2_f32(float2 values)
{
	uint32_t pair = 0;

#if GENERATION >= GENERATION_16_BIT_PAIRS
	asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(values.x), "f"(values.y));
#endif
	return pair;
}

/* Saturates, infinity included. */
FUNCTION uint16_t cvt_e4m3x2_f32(float2 values)
{
	uint16_t pair = 0;

#if GENERATION >= GENERATION_8_BIT_PAIRS
	asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(values.x), "f"(values.y));
#endif
	return pair;
}

FUNCTION uint32_t cvt_f16x2_e4m3x2(uint16_t pair)
{
	uint32_t halves = 0;

#if GENERATION >= GENERATION_8_BIT_PAIRS
	asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(pair));
#endif
	return halves;
}
