/* The scalar conversions, against what the formats mean in real numbers. */
#include "src/tensor/scalar.h"

#include <math.h>
#include <stdlib.h>

#include "src/base/util.h"
#include "tests/support/edges.h"
#include "tests/support/runner.h"

static const struct format {
	int n_mantissa_bits;
	int bias;
	uint16_t infinity;
	uint32_t (*widen)(uint16_t bits);
	uint16_t (*narrow)(uint32_t bits);
} formats[] = {
	{ 10, 15, 0x7c00, float32_from_float16, float16_from_float32 },
	{ 7, 127, 0x7f80, float32_from_bfloat16, bfloat16_from_float32 },
};

/* Infinity's bits give the power of two that would follow the largest finite value. */
static double value_of(const struct format *format, uint32_t bits)
{
	int exponent = (int)bits >> format->n_mantissa_bits;
	int one = 1 << format->n_mantissa_bits;
	int mantissa = (int)bits % one + (exponent ? one : 0);

	return ldexp(mantissa, (exponent ? exponent : 1) - format->bias - format->n_mantissa_bits);
}

static uint32_t bits_of(double value)
{
	float single = (float)value;
	uint32_t bits;

	memcpy(&bits, &single, sizeof(bits));
	return bits;
}

TEST_LOOP(every_finite_value_widens_exactly_and_narrows_to_nearest_even, 2)
{
	const struct format *format = &formats[_i];
	uint32_t n_wrong = 0;

	for (uint32_t n = 0; n < format->infinity; n++) {
		uint32_t exact = bits_of(value_of(format, n));
		uint32_t tie = bits_of((value_of(format, n) + value_of(format, n + 1)) / 2);

		for (uint32_t sign = 0; sign <= 0x8000; sign += 0x8000) {
			n_wrong += format->widen(sign | n) != (sign << 16 | exact);
			n_wrong += format->narrow(sign << 16 | exact) != (sign | n);
			n_wrong += format->narrow(sign << 16 | (tie - 1)) != (sign | n);
			n_wrong += format->narrow(sign << 16 | tie) != (sign | (n + n % 2));
			n_wrong += format->narrow(sign << 16 | (tie + 1)) != (sign | (n + 1));
		}
	}
	ck_assert_uint_eq(n_wrong, 0);
}

TEST_LOOP(infinities_and_nans_stay_what_they_are, 2)
{
	const struct format *format = &formats[_i];

	ck_assert_uint_eq(format->widen(format->infinity), 0x7f800000);
	ck_assert_uint_eq(format->narrow(0xff800000), 0x8000 | format->infinity);
	ck_assert_uint_eq(format->narrow(0x7f7fffff), format->infinity);
	ck_assert_uint_gt(format->narrow(0x7f800001), format->infinity);
	ck_assert_uint_eq(format->narrow(0xffffffff), 0xffff);
	for (uint32_t n = format->infinity + 1; n < 0x8000; n++)
		ck_assert_uint_gt(format->widen(n), 0x7f800000);
}

static struct scalar_type plain(enum dtype dtype)
{
	return scalar_type_of(dtype, false, false);
}

static uint64_t convert(enum dtype to, enum dtype from, uint64_t bits)
{
	return scalar_convert(plain(to), plain(from), (struct scalar){ bits, 0 }).real;
}

static uint64_t wide_bits_of(double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	return bits;
}

static const struct {
	enum dtype dtype;
	float largest;
	struct format format;
	uint32_t minus_zero, overflow, nan;
} float8s[] = {
	{ DTYPE_FLOAT8_E4M3FN, 448, { .n_mantissa_bits = 3, .bias = 7 }, 0x80, 0x7e, 0x7f },
	{ DTYPE_FLOAT8_E5M2, 57344, { .n_mantissa_bits = 2, .bias = 15 }, 0x80, 0x7c, 0x7f },
	{ DTYPE_FLOAT8_E4M3FNUZ, 240, { .n_mantissa_bits = 3, .bias = 8 }, 0, 0x80, 0x80 },
	{ DTYPE_FLOAT8_E5M2FNUZ, 57344, { .n_mantissa_bits = 2, .bias = 16 }, 0, 0x80, 0x80 },
};

TEST_LOOP(signed_8_bit_floats_round_to_nearest_even_until_they_overflow, ARRAY_SIZE(float8s))
{
	const struct format *format = &float8s[_i].format;
	enum dtype dtype = float8s[_i].dtype;

	for (uint32_t n = 0; value_of(format, n) <= float8s[_i].largest; n++) {
		uint32_t exact = bits_of(value_of(format, n));
		uint32_t tie = bits_of((value_of(format, n) + value_of(format, n + 1)) / 2);
		uint32_t next = value_of(format, n) < float8s[_i].largest ? n + 1
		                                                          : float8s[_i].overflow;
		uint32_t negative = n > 0 ? 0x80 | n : float8s[_i].minus_zero;

		ck_assert_uint_eq(convert(DTYPE_FLOAT32, dtype, n), exact);
		ck_assert_uint_eq(convert(DTYPE_FLOAT32, dtype, negative),
		                  negative >> 7 << 31 | exact);
		ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, 0x80000000 | exact), negative);
		ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, tie - 1), n);
		ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, tie), n % 2 ? next : n);
		ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, tie + 1), next);
	}
	ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, bits_of(INFINITY)), float8s[_i].overflow);
	ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, 0x7f800001), float8s[_i].nan);
	ck_assert_uint_eq(convert(DTYPE_FLOAT32, dtype, float8s[_i].nan), 0x7fc00000);
}

TEST(exponents_drop_the_sign_and_round_ties_up)
{
	enum dtype dtype = DTYPE_FLOAT8_E8M0FNU;

	for (int n = 0; n < 0xff; n++) {
		ck_assert_uint_eq(convert(DTYPE_FLOAT32, dtype, n), bits_of(ldexp(1, n - 127)));
		ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, bits_of(ldexp(-1.5, n - 127)) - 1),
		                  n);
		ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, bits_of(ldexp(1.5, n - 127))),
		                  n + 1);
	}
	ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, 0), 0);
	ck_assert_uint_eq(convert(dtype, DTYPE_FLOAT32, bits_of(-INFINITY)), 0xff);
	ck_assert_uint_eq(convert(DTYPE_FLOAT32, dtype, 0xff), 0x7fc00000);
}

TEST(integers_round_as_the_processor_does_and_wrap)
{
	struct edges edges = edges_new(DTYPE_INT64);
	const uint64_t *values = (const void *)edges.bytes;
	uint32_t n_wrong = 0;

	for (int64_t i = 0; i < edges.count; i++) {
		uint64_t n = values[i];

		n_wrong += convert(DTYPE_FLOAT32, DTYPE_UINT64, n) != bits_of((float)n);
		n_wrong += convert(DTYPE_FLOAT32, DTYPE_INT64, n) != bits_of((float)(int64_t)n);
		n_wrong += convert(DTYPE_FLOAT64, DTYPE_UINT64, n) != wide_bits_of((double)n);
		n_wrong += convert(DTYPE_FLOAT64, DTYPE_INT64, n) !=
		           wide_bits_of((double)(int64_t)n);
		n_wrong += convert(DTYPE_INT16, DTYPE_UINT64, n) != (uint16_t)n;
		n_wrong += convert(DTYPE_UINT64, DTYPE_INT32, (uint32_t)n) != (uint64_t)(int32_t)n;
		n_wrong += convert(DTYPE_BOOL, DTYPE_INT64, n) != (n != 0);
	}
	ck_assert_uint_eq(n_wrong, 0);
	free(edges.bytes);
}

static int64_t clamp(double value, double least, double most)
{
	return isnan(value) ? 0 : (int64_t)fmin(fmax(value, least), most);
}

TEST(doubles_round_as_the_processor_does_and_saturate)
{
	struct edges edges = edges_new(DTYPE_FLOAT64);
	uint32_t n_wrong = 0;

	for (int64_t i = 0; i < edges.count; i++) {
		uint64_t bits;
		double x;

		memcpy(&x, edges.bytes + i * sizeof(x), sizeof(x));
		bits = wide_bits_of(x);
		if (!isnan(x)) {
			n_wrong += convert(DTYPE_FLOAT32, DTYPE_FLOAT64, bits) != bits_of(x);
			n_wrong += convert(DTYPE_FLOAT64, DTYPE_FLOAT32, bits_of(x)) !=
			           wide_bits_of((float)x);
		}
		n_wrong += convert(DTYPE_BOOL, DTYPE_FLOAT64, bits) != (x != 0);
		n_wrong += (int8_t)convert(DTYPE_INT8, DTYPE_FLOAT64, bits) != clamp(x, -128, 127);
		n_wrong += (int64_t)convert(DTYPE_UINT32, DTYPE_FLOAT64, bits) !=
		           clamp(x, 0, UINT32_MAX);
		n_wrong += (int64_t)convert(DTYPE_INT64, DTYPE_FLOAT64, bits) !=
		           (x >= 0x1p63 ? INT64_MAX : clamp(x, -0x1p63, 0x1p63));
		n_wrong += convert(DTYPE_UINT64, DTYPE_FLOAT64, bits) != (x >= 0x1p64 ? UINT64_MAX
		                                                          : x > 0     ? (uint64_t)x
		                                                                      : 0);
	}
	ck_assert_uint_eq(n_wrong, 0);
	free(edges.bytes);
}

TEST(narrow_floats_are_reached_through_float32)
{
	ck_assert_uint_eq(
		convert(DTYPE_BFLOAT16, DTYPE_FLOAT64, wide_bits_of(1 + 0x1p-8 + 0x1p-30)), 0x3f80);
	ck_assert_uint_eq(convert(DTYPE_BFLOAT16, DTYPE_INT32, 0x40400001), 0x4e80);
}

TEST(complex_numbers_lose_their_imaginary_part_except_to_bool)
{
	struct scalar_type from = plain(DTYPE_COMPLEX32);
	struct scalar two_i = { 0, 0x4000 };

	ck_assert_uint_eq(scalar_convert(plain(DTYPE_INT8), from, two_i).real, 0);
	ck_assert_uint_eq(scalar_convert(plain(DTYPE_BOOL), from, two_i).real, 1);
	ck_assert_uint_eq(
		scalar_convert(plain(DTYPE_BOOL), from, (struct scalar){ 0x8000, 0x8000 }).real, 0);
	ck_assert_uint_eq(scalar_convert(plain(DTYPE_COMPLEX64), from, two_i).imaginary,
	                  bits_of(2));
	ck_assert_uint_eq(convert(DTYPE_COMPLEX64, DTYPE_BOOL, 7), bits_of(1));
}

TEST(the_flags_of_a_source_apply_first_and_those_of_a_destination_last)
{
	struct scalar_type negated = scalar_type_of(DTYPE_UINT8, false, true);
	struct scalar_type conjugated = scalar_type_of(DTYPE_COMPLEX32, true, false);
	struct scalar_type both = scalar_type_of(DTYPE_COMPLEX32, true, true);
	struct scalar one = { 1, 0 };
	struct scalar result = scalar_convert(plain(DTYPE_COMPLEX32), both, one);

	ck_assert(result.real == 0x8001 && result.imaginary == 0);
	result = scalar_convert(conjugated, plain(DTYPE_INT8), one);
	ck_assert(result.real == 0x3c00 && result.imaginary == 0x8000);
	ck_assert_uint_eq(scalar_convert(plain(DTYPE_INT16), negated, one).real, 255);
	ck_assert_uint_eq(
		scalar_convert(negated, plain(DTYPE_FLOAT16), (struct scalar){ 0x7c00, 0 }).real,
		1);
}
