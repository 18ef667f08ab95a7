/* The scalar conversions, against what the formats mean in real numbers. */
#include "src/tensor/scalar.h"

#include <math.h>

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
