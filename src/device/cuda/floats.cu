/*
 * Conversions through float32 with the bits of scalar.h, in far fewer instructions: a GPU has only
 * some 20 for each element before memory outruns it. They lean on floating-point arithmetic that
 * rounds to nearest and keeps subnormals. Part of kernels.cu.
 */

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
