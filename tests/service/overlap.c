/* Overlap and hard reshapes: what cannot be copied in one direct pass. */
#include <stdlib.h>

#include "tests/service/rig.h"

/* More float32 than the daemon's 16 MiB window holds, and each index is exact in one. */
#define N_ROWS INT64_C(2203)
#define N_COLUMNS INT64_C(2111)
#define N_LARGE (N_ROWS * N_COLUMNS)

/* Checks that each element i of @tensor is @expected, an expression in i. */
#define ck_assert_large(tensor, expected)                                              \
	do {                                                                           \
		float *found = malloc(N_LARGE * sizeof(*found));                       \
		int64_t i = 0;                                                         \
		rig_read(rig.client, tensor, found);                                   \
		while (i < N_LARGE && (int64_t)found[i] == (expected))                 \
			i++;                                                           \
		ck_assert_msg(i == N_LARGE, "element %ld is %.0f", (long)i, found[i]); \
		free(found);                                                           \
	} while (0)

TEST(columns_shift_as_if_the_source_were_read_first)
{
	tcopy_tensor base = rig_count_on(rig.device, 12);

	ck_assert_ok(tcopy_copy(rig.client, rig_view(rig.client, base, SHAPE(3, 3), LIST(4, 1), 1),
	                        rig_view(rig.client, base, SHAPE(3, 3), LIST(4, 1), 0), NULL));
	ck_assert_floats(base, 0, 0, 1, 2, 4, 4, 5, 6, 8, 8, 9, 10);
}

TEST(a_matrix_takes_its_own_transpose)
{
	tcopy_tensor matrix = rig_view(rig.client, rig_count_on(rig.device, 5), SHAPE(2, 2), NULL,
	                               1);

	ck_assert_ok(tcopy_copy(rig.client, matrix,
	                        rig_view(rig.client, matrix, SHAPE(2, 2), LIST(1, 2), 0), NULL));
	ck_assert_floats(matrix, 1, 3, 2, 4);
	ck_assert_ok(tcopy_copy(rig.client, matrix, matrix, NULL));
	ck_assert_floats(matrix, 1, 3, 2, 4);
}

TEST(a_tensor_widens_in_place)
{
	tcopy_reinterpret_options options = { .size = sizeof(options), .dtype = TCOPY_UINT8 };
	tcopy_tensor wide = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(4));
	tcopy_tensor narrow;

	ck_assert_ok(tcopy_reinterpret(rig.client, wide, SHAPE(4), &options, &narrow));
	rig_write(rig.client, narrow, (uint8_t[]){ 1, 2, 3, 4 });
	ck_assert_ok(tcopy_copy(rig.client, wide, narrow, NULL));
	ck_assert_floats(wide, 1, 2, 3, 4);
}

TEST_LOOP(an_array_in_the_tensors_own_mapping_overlaps_it, 2)
{
	tcopy_tensor base = rig_count_on(rig.device, N_LARGE);
	tcopy_array array = rig_array(NULL, TCOPY_FLOAT32, SHAPE(N_LARGE - 1));
	tcopy_mapping *mapping;

	/* A read-only handle has a mapping of its own, at other addresses. */
	rig_publish(rig.client, "a", base);
	ck_assert_ok(tcopy_map(rig.client, rig_open(rig.client, "a", _i), &mapping));
	array.data = tcopy_mapping_data(mapping);
	array.device = rig.device;
	ck_assert_ok(tcopy_write(
		rig.client, rig_view(rig.client, base, SHAPE(N_LARGE - 1), NULL, 1), &array, NULL));
	tcopy_unmap(mapping);
	ck_assert_large(base, MAX(i - 1, 0));
}

TEST_LOOP(a_shift_larger_than_the_window_goes_either_way, 4)
{
	int64_t distance = _i & 2 ? 100003 : 1;
	int64_t count = N_LARGE - distance;
	int64_t to = _i & 1 ? distance : 0;
	int64_t from = distance - to;
	tcopy_tensor base = rig_count_on(rig.device, N_LARGE);

	ck_assert_ok(tcopy_copy(rig.client, rig_view(rig.client, base, 1, &count, NULL, to),
	                        rig_view(rig.client, base, 1, &count, NULL, from), NULL));
	ck_assert_large(base, i >= to && i < to + count ? i - to + from : i);
}

TEST_LOOP(a_shift_of_columns_larger_than_the_window_goes_either_way, 2)
{
	tcopy_tensor base = rig_count_on(rig.device, N_LARGE);
	tcopy_tensor views[2];

	for (int i = 0; i < 2; i++)
		views[i] = rig_view(rig.client, base, SHAPE(N_COLUMNS - 1, N_ROWS),
		                    LIST(1, N_COLUMNS), i);
	ck_assert_ok(tcopy_copy(rig.client, views[_i], views[!_i], NULL));
	if (_i)
		ck_assert_large(base, i - (i % N_COLUMNS > 0));
	else
		ck_assert_large(base, i + (i % N_COLUMNS < N_COLUMNS - 1));
}

TEST(a_transpose_larger_than_the_window_works_in_place)
{
	tcopy_tensor base = rig_count_on(rig.device, N_LARGE);

	ck_assert_ok(tcopy_copy(
		rig.client, rig_view(rig.client, base, SHAPE(N_COLUMNS, N_ROWS), NULL, 0),
		rig_view(rig.client, base, SHAPE(N_COLUMNS, N_ROWS), LIST(1, N_COLUMNS), 0), NULL));
	ck_assert_large(base, i % N_ROWS * N_COLUMNS + i / N_ROWS);
	ck_assert_soon(rig_bytes_used() == N_LARGE * 4);
}

/* Both sides are column-major and their sizes share no factor, so no strides join them. */
static void reshape_columns(tcopy_tensor destination, tcopy_tensor source)
{
	tcopy_copy_options options = { .size = sizeof(options), .reshape = true };

	ck_assert_ok(tcopy_copy(
		rig.client,
		rig_view(rig.client, destination, SHAPE(N_ROWS, N_COLUMNS), LIST(1, N_ROWS), 0),
		rig_view(rig.client, source, SHAPE(N_COLUMNS, N_ROWS), LIST(1, N_COLUMNS), 0),
		&options));
}

static int64_t reshaped_index(int64_t i)
{
	int64_t logical = i % N_ROWS * N_COLUMNS + i / N_ROWS;

	return logical % N_ROWS * N_COLUMNS + logical / N_ROWS;
}

TEST_LOOP(a_hard_reshape_larger_than_the_window_keeps_the_order, N_ROUTES)
{
	tcopy_tensor copy = rig_create_on(rig.client, DESTINATION_DEVICE(_i), TCOPY_FLOAT32,
	                                  SHAPE(N_LARGE), NULL);

	reshape_columns(copy, rig_count_on(SOURCE_DEVICE(_i), N_LARGE));
	ck_assert_large(copy, reshaped_index(i));
}

TEST(a_hard_reshape_larger_than_the_window_works_in_place)
{
	tcopy_tensor base = rig_count_on(rig.device, N_LARGE);

	reshape_columns(base, base);
	ck_assert_large(base, reshaped_index(i));
}

TEST(only_an_overlap_that_is_no_shift_needs_room_for_the_whole)
{
	const int64_t side = 4096;
	tcopy_tensor base;
	tcopy_tensor corner;

	rig_restart(ARGUMENTS("--memory-limit", rig_limit("100M")));
	base = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(side, side));
	corner = rig_view(rig.client, base, SHAPE(3), NULL, 0);
	rig_write(rig.client, corner, (float[]){ 1, 2, 3 });

	ck_assert_refused(
		tcopy_copy(rig.client, base,
	                   rig_view(rig.client, base, SHAPE(side, side), LIST(1, side), 0), NULL),
		TCOPY_ERROR_OUT_OF_MEMORY, "64.0 MiB");
	ck_assert_floats(corner, 1, 2, 3);
	ck_assert_ok(tcopy_copy(rig.client,
	                        rig_view(rig.client, base, SHAPE(side * side - 1), NULL, 1),
	                        rig_view(rig.client, base, SHAPE(side * side - 1), NULL, 0), NULL));
	ck_assert_floats(corner, 1, 1, 2);
}
