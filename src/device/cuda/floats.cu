/*
 * Conversions through float32 with the bits of scalar.h, in far fewer instructions: a GPU has only
 * some 20 for each element before memory outruns it. Pairs of elements go through the GPU's own
 * instructions where it has them. The software, for NaNs and for older GPUs, leans on
 * floating-point arithmetic that rounds to nearest and keeps subnormals. Part of kernels.cu.
 */

/* The first generations that convert pairs to float16 and bfloat16, and to and from float8. */
#define GENERATION_16_BIT_PAIRS 80
#if defined(__CUDACC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1201
#define GENERATION_8_BIT_PAIRS 90
#else
#define GENERATION_8_BIT_PAIRS 89
#endif

#ifdef __CUDACC__
#include "src/device/cuda/cvt.cu"
#endif

template <typename To, typename From> FUNCTION To bit_cast(From from)
{
	To to;

	memcpy(&to, &from, sizeof(to));
	return to;
}

/* A finite magnitude in a format with fewer exponent bits. The product also scales subnormals. */
FUNCTION uint32_t widen(uint32_t magnitude, uint32_t n_mantissa_bits, uint32_t bias)
{
	return bit_cast<uint32_t>(bit_cast<float>(magnitude << (23 - n_mantissa_bits)) *
	                          bit_cast<float>((254 - bias) << 23));
}

/* The inverse, up to @most. Adding the anchor leaves a small value's subnormal in the low bits. */
FUNCTION uint32_t narrow(uint32_t magnitude, uint32_t n_mantissa_bits, uint32_t bias, uint32_t most)
{
	uint32_t anchor = (128 + 23 - bias - n_mantissa_bits) << 23;
	uint32_t subnormal =
		bit_cast<uint32_t>(bit_cast<float>(magnitude) + bit_cast<float>(anchor)) - anchor;
	uint32_t normal = scalar_shift_to_even(magnitude - ((127 - bias) << 23),
	                                       23 - n_mantissa_bits);

	normal = normal < most ? normal : most;
	return magnitude < (128 - bias) << 23 ? subnormal : normal;
}

template <dtype SRC> FUNCTION uint32_t to_float32(element<SRC> bits)
{
	if constexpr (SRC == DTYPE_FLOAT16) {
		uint32_t magnitude = bits & 0x7fffU;
		uint32_t special = 0x7f800000 | magnitude << 13 |
		                   (magnitude > 0x7c00 ? 0x400000 : 0);

		return (bits & 0x8000U) << 16 |
		       (magnitude >= 0x7c00 ? special : widen(magnitude, 10, 15));
	} else if constexpr (SRC == DTYPE_FLOAT8_E4M3FN) {
		uint32_t magnitude = bits & 0x7fU;

		return (bits & 0x80U) << 24 |
		       (magnitude == 0x7f ? 0x7fc00000 : widen(magnitude, 3, 7));
	} else if constexpr (SRC == DTYPE_FLOAT64) {
		bool is_nan = (bit_cast<uint64_t>(bits) & ~FLOAT64_SIGN) > FLOAT64_INFINITY;
		uint32_t nan = (bits.y & 0x80000000) | 0x7fc00000 | (bits.y << 3 & 0x7fffff) |
		               bits.x >> 29;

		return is_nan ? nan
		              : bit_cast<uint32_t>(static_cast<float>(bit_cast<double>(bits)));
	} else if constexpr (SRC == DTYPE_INT64) {
		return bit_cast<uint32_t>(static_cast<float>(bit_cast<int64_t>(bits)));
	} else if constexpr (SRC == DTYPE_UINT8) {
		return bit_cast<uint32_t>(static_cast<float>(bits));
	} else {
		return scalar_to_float32(scalar_type_of(SRC, false, false), bits);
	}
}

template <dtype DST> FUNCTION element<DST> from_float32(uint32_t bits)
{
	uint32_t magnitude = bits & 0x7fffffff;
	bool is_nan = magnitude > 0x7f800000;

	if constexpr (DST == DTYPE_FLOAT16)
		return (bits >> 16 & 0x8000) | (is_nan ? 0x7e00 | (magnitude >> 13 & 0x3ff)
		                                       : narrow(magnitude, 10, 15, 0x7c00));
	else if constexpr (DST == DTYPE_FLOAT8_E4M3FN)
		return (bits >> 24 & 0x80) | (is_nan ? 0x7f : narrow(magnitude, 3, 7, 0x7e));
	else
		return scalar_from_float32(DST, bits);
}

template <dtype DTYPE> using pair = typename word<2 * size_of<DTYPE>>::type;

template <dtype DST, dtype SRC> FUNCTION pair<DST> convert_pair_in_software(pair<SRC> bits)
{
	uint2 lanes;

	if constexpr (SRC == DTYPE_FLOAT32)
		lanes = bits;
	else
		lanes = { to_float32<SRC>(static_cast<element<SRC>>(bits)),
			  to_float32<SRC>(bits >> 8 * size_of<SRC>) };

	if constexpr (DST == DTYPE_FLOAT32)
		return lanes;
	else
		return from_float32<DST>(lanes.x) | uint32_t{ from_float32<DST>(lanes.y) }
		                                            << 8 * size_of<DST>;
}

/* Whether the GPU converts between this dtype and float32 by itself. */
template <dtype DTYPE> FUNCTION bool has_instruction()
{
	return DTYPE == DTYPE_FLOAT16 ||
	       (DTYPE == DTYPE_BFLOAT16 && GENERATION >= GENERATION_16_BIT_PAIRS) ||
	       (DTYPE == DTYPE_FLOAT8_E4M3FN && GENERATION >= GENERATION_8_BIT_PAIRS);
}

template <dtype SRC> FUNCTION float2 pair_to_float32(pair<SRC> bits)
{
	if constexpr (SRC == DTYPE_FLOAT32) {
		return bit_cast<float2>(bits);
	} else if constexpr (SRC == DTYPE_BFLOAT16) {
		return bit_cast<float2>(uint2{ bits << 16, bits & 0xffff0000 });
	} else if constexpr (SRC == DTYPE_FLOAT16) {
		return cvt_f32_f16x2(bits);
	} else {
		if (has_instruction<SRC>())
			return cvt_f32_f16x2(cvt_f16x2_e4m3x2(bits));
		return bit_cast<float2>(convert_pair_in_software<DTYPE_FLOAT32, SRC>(bits));
	}
}

template <dtype DST> FUNCTION pair<DST> pair_from_float32(float2 values)
{
	if constexpr (DST == DTYPE_FLOAT32)
		return bit_cast<uint2>(values);
	else if constexpr (DST == DTYPE_FLOAT16)
		return cvt_f16x2_f32(values);
	else if constexpr (DST == DTYPE_BFLOAT16)
		return cvt_bf16x2_f32(values);
	else
		return cvt_e4m3x2_f32(values);
}

/* A packet as registers hold it. Going by lanes would unpack it and pack it anew. */
template <dtype DTYPE> struct registers {
	uint32_t words[KERNEL_VECTOR_BYTES / 4];
};

template <dtype DTYPE> FUNCTION pair<DTYPE> get_pair(const registers<DTYPE> &from, size_t i)
{
	if constexpr (size_of<DTYPE> == 4)
		return { from.words[2 * i], from.words[2 * i + 1] };
	else if constexpr (size_of<DTYPE> == 2)
		return from.words[i];
	else
		return static_cast<uint16_t>(from.words[i / 2] >> i % 2 * 16);
}

/* Pairs must be set in rising order. */
template <dtype DTYPE> FUNCTION void set_pair(registers<DTYPE> &to, size_t i, pair<DTYPE> bits)
{
	if constexpr (size_of<DTYPE> == 4) {
		to.words[2 * i] = bits.x;
		to.words[2 * i + 1] = bits.y;
	} else if constexpr (size_of<DTYPE> == 2) {
		to.words[i] = bits;
	} else {
		to.words[i / 2] = i % 2 ? to.words[i / 2] | uint32_t{ bits } << 16 : bits;
	}
}

template <dtype DTYPE, unsigned N_LANES>
FUNCTION registers<DTYPE> registers_of(const packet<DTYPE, N_LANES> &from)
{
	if constexpr (sizeof(from) == 16)
		return { from.whole.x, from.whole.y, from.whole.z, from.whole.w };
	else if constexpr (sizeof(from) == 8)
		return { from.whole.x, from.whole.y };
	else
		return { from.whole };
}

template <unsigned N_LANES, dtype DTYPE>
FUNCTION packet<DTYPE, N_LANES> packet_of(const registers<DTYPE> &from)
{
	constexpr unsigned N_BYTES = size_of<DTYPE> * N_LANES;

	if constexpr (N_BYTES == 16)
		return { uint4{ from.words[0], from.words[1], from.words[2], from.words[3] } };
	else if constexpr (N_BYTES == 8)
		return { uint2{ from.words[0], from.words[1] } };
	else
		return { static_cast<typename word<N_BYTES>::type>(from.words[0]) };
}

/*
 * The instructions differ from scalar.h only in a NaN's bits, so a packet with one is done again. A
 * lone element is paired with a zero.
 */
template <dtype DST, dtype SRC, unsigned N_LANES>
FUNCTION packet<DST, N_LANES> convert_pairs(const packet<SRC, N_LANES> &from)
{
	const registers<SRC> sources = registers_of(from);
	registers<DST> results = {};
	bool is_native = has_instruction < DST == DTYPE_FLOAT32 ? SRC : DST > ();
	bool has_nan = false;

	if (is_native) {
#pragma unroll
		for (unsigned i = 0; i < (N_LANES + 1) / 2; i++) {
			float2 values = pair_to_float32<SRC>(get_pair(sources, i));

			has_nan |= is_unordered(values);
			set_pair(results, i, pair_from_float32<DST>(values));
		}
	}
	if (!is_native || __builtin_expect(has_nan, false)) {
#pragma unroll
		for (unsigned i = 0; i < (N_LANES + 1) / 2; i++)
			set_pair(results, i,
			         convert_pair_in_software<DST, SRC>(get_pair(sources, i)));
	}
	return packet_of<N_LANES>(results);
}

template <dtype DST, dtype SRC, unsigned N_LANES>
FUNCTION packet<DST, N_LANES> convert_floats(const packet<SRC, N_LANES> &from)
{
	/* The other sources of float32 gain nothing from pairs: a bfloat16 widens by a shift. */
	if constexpr (DST != DTYPE_FLOAT32 || SRC == DTYPE_FLOAT16 || SRC == DTYPE_FLOAT8_E4M3FN) {
		return convert_pairs<DST>(from);
	} else {
		packet<DST, N_LANES> to;

#pragma unroll
		for (unsigned lane = 0; lane < N_LANES; lane++)
			to.lanes[lane] = to_float32<SRC>(from.lanes[lane]);
		return to;
	}
}
