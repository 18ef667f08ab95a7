/* Slices, which follow Python's rules. */
#include "tests/service/rig.h"

static tcopy_tensor slice(tcopy_tensor base, int dimension, int64_t start, int64_t stop,
                          int64_t step)
{
	tcopy_tensor view;

	ck_assert_ok(tcopy_slice(rig.client, base, dimension, start, stop, step, &view));
	return view;
}

TEST(bounds_count_from_either_end_and_are_cut_to_the_size)
{
	static const struct {
		int64_t start, stop, step;
		int64_t first, count;
	} cases[] = {
		{ 0, 10, 1, 0, 10 },
		{ 2, 9, 3, 2, 3 },
		{ -3, -1, 1, 7, 2 },
		{ -99, 99, 4, 0, 3 },
		{ 5, 5, 1, 0, 0 },
		{ 7, 2, 1, 0, 0 },
		{ 10, 20, 2, 0, 0 },
		{ 3, 9, INT64_MAX, 3, 1 },
		{ INT64_MIN, INT64_MAX, 1, 0, 10 },
		{ INT64_MAX, INT64_MIN, 1, 0, 0 },
	};
	tcopy_tensor base = rig_count_on(rig.device, 10);
	float values[10];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		tcopy_tensor view = slice(base, 0, cases[i].start, cases[i].stop, cases[i].step);

		ck_assert_int_eq(rig_describe(rig.client, view).shape[0], cases[i].count);
		rig_read(rig.client, view, values);
		for (int64_t k = 0; k < cases[i].count; k++)
			ck_assert_int_eq((int64_t)values[k], cases[i].first + k * cases[i].step);
	}
}

TEST(slices_compose_and_share_the_storage)
{
	tcopy_tensor base = rig_view(rig.client, rig_count_on(rig.device, 12), SHAPE(3, 4), NULL,
	                             0);
	tcopy_tensor view = slice(slice(base, 0, 1, INT64_MAX, 1), -1, 1, INT64_MAX, 2);

	ck_assert_floats(view, 5, 7, 9, 11);
	rig_write(rig.client, view, (float[]){ -1, -2, -3, -4 });
	ck_assert_floats(base, 0, 1, 2, 3, 4, -1, 6, -2, 8, -3, 10, -4);
	ck_assert_int_eq(rig_describe(rig.client, slice(view, 0, 2, 2, 1)).shape[0], 0);
}

TEST(a_slice_keeps_the_flags_and_stays_read_only)
{
	tcopy_reinterpret_options options = { .size = sizeof(options), .negate = true };
	tcopy_tensor view;

	rig_publish(rig.client, "a", rig_count_on(rig.device, 3));
	ck_assert_ok(tcopy_reinterpret(rig.client, rig_open(rig.client, "a", false), SHAPE(3),
	                               &options, &view));
	view = slice(view, 0, 1, 3, 1);
	ck_assert(!rig_describe(rig.client, view).writable);
	ck_assert_floats(view, -1, -2);
}

TEST(a_slice_reaches_past_2_to_the_32)
{
	tcopy_tensor vast = rig_view(rig.client, rig_count_on(rig.device, 2), SHAPE(8 * GIB, 2),
	                             LIST(0, 1), 0);

	ck_assert_floats(slice(vast, 0, GIB, INT64_MAX, 4 * GIB + 1), 0, 1, 0, 1);
}

TEST(a_missing_dimension_and_a_step_below_one_are_refused)
{
	tcopy_tensor base = rig_count_on(rig.device, 3);
	tcopy_tensor view;

	for (int i = 0; i < 2; i++) {
		ck_assert_refused(tcopy_slice(rig.client, base, i ? 1 : -2, 0, 1, 1, &view),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "dimension");
		ck_assert_refused(tcopy_slice(rig.client, base, 0, 0, 1, -i, &view),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "step");
	}
	ck_assert_refused(tcopy_slice(rig.client, rig_view(rig.client, base, 0, NULL, NULL, 0), 0,
	                              0, 1, 1, &view),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "dimension");
}
