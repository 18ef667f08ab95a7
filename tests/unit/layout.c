#include "src/tensor/layout.h"
#include "tests/support/runner.h"

#define LIST(...) ((int64_t[]){ __VA_ARGS__ })

static struct layout layout;
static struct error error;

TEST(strides_default_to_row_major)
{
	ck_assert_done(layout_init(&layout, DTYPE_INT16, 3, LIST(2, 3, 4), NULL, 0, &error), error);
	ck_assert_bytes(layout.strides, LIST(12, 4, 1), 3 * sizeof(int64_t));
	ck_assert_int_eq(layout_span(&layout).end, 48);
	ck_assert_str_eq(layout_text(&layout).chars, "int16[2,3,4]");
}

TEST(a_span_reaches_backwards_along_negative_strides)
{
	ck_assert_done(layout_init(&layout, DTYPE_INT32, 2, LIST(2, 3), LIST(3, -1), 0, &error),
	               error);
	ck_assert_int_eq(layout_span(&layout).begin, -8);
	ck_assert_int_eq(layout_span(&layout).end, 16);
	ck_assert_int_lt(layout_check_fits(&layout, 100, &error), 0);
	ck_assert_contains(error.message, "negative stride");
}

TEST(whatever_overflows_is_refused)
{
	static const struct {
		int64_t shape[2], strides[2], offset;
	} cases[] = {
		{ { INT64_C(1) << 32, INT64_C(1) << 32 }, { 0, 0 }, 0 },
		{ { INT64_MAX, 0 }, { 1, 1 }, 0 },
		{ { 3, 1 }, { INT64_MAX, 1 }, 0 },
		{ { 1, 1 }, { INT64_MIN, 1 }, 0 },
		{ { 1 << 20, 2 }, { INT64_C(1) << 50, 1 }, 0 },
		{ { 1, 1 }, { 1, 1 }, INT64_C(1) << 62 },
		{ { 1, 1 }, { 1, 1 }, INT64_MIN },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_lt(layout_init(&layout, DTYPE_FLOAT32, 2, cases[i].shape,
		                             cases[i].strides, cases[i].offset, &error),
		                 0);
		ck_assert_contains(error.message, "overflows");
	}
}

TEST(rank_stops_at_32)
{
	int64_t shape[33] = { 0 };

	ck_assert_done(layout_init(&layout, DTYPE_BOOL, 32, shape, NULL, 0, &error), error);
	ck_assert_int_lt(layout_init(&layout, DTYPE_BOOL, 33, shape, NULL, 0, &error), 0);
	ck_assert_contains(error.message, "rank 33");
}

TEST(a_view_in_another_dtype_must_start_on_its_own_boundary)
{
	struct layout base;

	ck_assert_done(layout_init(&base, DTYPE_UINT8, 1, LIST(16), NULL, 8, &error), error);
	ck_assert_done(layout_init(&layout, DTYPE_FLOAT32, 1, LIST(2), NULL, 1, &error), error);
	ck_assert_done(layout_rebase(&layout, &base, &error), error);
	ck_assert_int_eq(layout.offset, 3);

	base.offset = 6;
	ck_assert_int_lt(layout_rebase(&layout, &base, &error), 0);
	ck_assert_contains(error.message, "byte 6, which is not aligned for float32");
}
