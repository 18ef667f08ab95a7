/* Copies and views, on each route that the configuration has. */
#include <pthread.h>
#include <stdlib.h>

#include "tests/service/rig.h"

TEST_LOOP(channels_last_copies_to_row_major, N_ROUTES)
{
	tcopy_tensor source = rig_view(rig.client, rig_count_on(SOURCE_DEVICE(_i), 12),
	                               SHAPE(1, 2, 2, 3), LIST(12, 1, 6, 2), 0);
	tcopy_tensor copy = rig_create_on(rig.client, DESTINATION_DEVICE(_i), TCOPY_FLOAT32,
	                                  SHAPE(1, 2, 2, 3), NULL);

	ck_assert_ok(tcopy_copy(rig.client, copy, source, NULL));
	ck_assert_floats(copy, 0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11);
}

TEST_LOOP(equal_strides_with_gaps_leave_the_gaps_alone, N_ROUTES)
{
	tcopy_tensor source = rig_count_on(SOURCE_DEVICE(_i), 12);
	tcopy_tensor copy = rig_count_on(DESTINATION_DEVICE(_i), 6);

	ck_assert_ok(tcopy_copy(rig.client, rig_view(rig.client, copy, SHAPE(2, 2), LIST(4, 1), 0),
	                        rig_view(rig.client, source, SHAPE(2, 2), LIST(4, 1), 6), NULL));
	ck_assert_floats(copy, 6, 7, 2, 3, 10, 11);
}

TEST(a_destination_that_overlaps_itself_is_refused_unchanged)
{
	tcopy_tensor source = rig_view(rig.client, rig_count_on(rig.device, 12), SHAPE(1, 2), NULL,
	                               10);
	tcopy_tensor base = rig_count_on(rig.device, 4);

	for (int64_t stride = 0; stride <= 1; stride++)
		ck_assert_refused(
			tcopy_copy(rig.client,
		                   rig_view(rig.client, base, SHAPE(3, 2), LIST(stride, 1), 0),
		                   source, NULL),
			TCOPY_ERROR_INVALID_ARGUMENT, "overlaps itself");
	ck_assert_contains(tcopy_last_error(), "to float32[3,2] with strides [1,1]");
	ck_assert_floats(base, 0, 1, 2, 3);

	ck_assert_ok(tcopy_copy(rig.client, rig_view(rig.client, base, SHAPE(1, 2), LIST(0, 1), 0),
	                        source, NULL));
	ck_assert_floats(base, 10, 11, 2, 3);
}

TEST(a_reshape_copies_in_row_major_order)
{
	tcopy_copy_options options = { .size = sizeof(options), .reshape = true };
	tcopy_tensor source = rig_view(rig.client, rig_count_on(rig.device, 6), SHAPE(3, 2),
	                               LIST(1, 3), 0);
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2, 1, 3));

	ck_assert_refused(tcopy_copy(rig.client, copy, source, NULL), TCOPY_ERROR_INVALID_ARGUMENT,
	                  "[3,2] does not broadcast to [2,1,3]");
	ck_assert_ok(tcopy_copy(rig.client, copy, source, &options));
	ck_assert_floats(copy, 0, 3, 1, 4, 2, 5);
	ck_assert_refused(tcopy_copy(rig.client, copy, rig_count_on(rig.device, 5), &options),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "not 6 and 5");
}

TEST(a_storage_spans_its_strides_and_views_stay_inside)
{
	tcopy_tensor tensor = rig_create_on(rig.client, rig.device, TCOPY_FLOAT32, SHAPE(2, 3),
	                                    LIST(8, 2));
	tcopy_reinterpret_options options = { .size = sizeof(options) };
	tcopy_tensor view;

	ck_assert_uint_eq(rig_describe(rig.client, tensor).storage_bytes, 52);
	rig_view(rig.client, tensor, SHAPE(13), NULL, 0);
	ck_assert_refused(tcopy_reinterpret(rig.client, tensor, SHAPE(14), NULL, &view),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "bytes 0 to 56 of a storage of 52 bytes");
	for (int i = 0; i < 3; i++) {
		options.offset = LIST(13, -1, INT64_C(1) << 62)[i];
		ck_assert_refused(tcopy_reinterpret(rig.client, tensor, SHAPE(1), &options, &view),
		                  TCOPY_ERROR_INVALID_ARGUMENT, "out of bounds");
	}
	ck_assert_int_eq(rig_status("tensors"), 2);
}

TEST(a_stride_past_2_to_the_31_reaches_the_last_element)
{
	tcopy_tensor wide = rig_create_on(rig.client, rig.device, TCOPY_UINT8, SHAPE(2, 4),
	                                  LIST(2 * GIB + 8, 1));
	tcopy_tensor dense = rig_create(rig.client, TCOPY_UINT8, SHAPE(2, 4));

	rig_write(rig.client, wide, "abcdefgh");
	rig_check_mapped(rig.client, rig_view(rig.client, wide, SHAPE(4), NULL, 2 * GIB + 8),
	                 "efgh", 4);
	ck_assert_ok(tcopy_copy(rig.client, dense, wide, NULL));
	rig_check_mapped(rig.client, dense, "abcdefgh", 8);
}

TEST_LOOP(a_transpose_of_nine_million_rows_is_right_to_the_end, N_ROUTES)
{
	const int64_t n_rows = 9000000;
	int32_t *values = malloc(2 * n_rows * sizeof(*values));
	tcopy_tensor source = rig_create_on(rig.client, SOURCE_DEVICE(_i), TCOPY_INT32,
	                                    SHAPE(n_rows, 2), NULL);
	tcopy_tensor copy = rig_create_on(rig.client, DESTINATION_DEVICE(_i), TCOPY_INT32,
	                                  SHAPE(2, n_rows), NULL);
	int64_t n_wrong = 0;

	for (int32_t i = 0; i < 2 * n_rows; i++)
		values[i] = i;
	rig_write(rig.client, source, values);
	ck_assert_ok(tcopy_copy(rig.client, copy,
	                        rig_view(rig.client, source, SHAPE(2, n_rows), LIST(1, 2), 0),
	                        NULL));
	rig_read(rig.client, copy, values);
	for (int64_t i = 0; i < 2 * n_rows; i++)
		n_wrong += values[i] != i % n_rows * 2 + i / n_rows;
	ck_assert_int_eq(n_wrong, 0);
	free(values);
}

/* The stand-in would take minutes over this many. */
TEST_LOOP(more_than_2_to_the_32_elements_are_all_written, !rig_has_standin() && !rig_has_mock())
{
	const int64_t n_rows = 4 * GIB / 4099 + 2;
	tcopy_tensor row;
	tcopy_tensor all;
	uint8_t values[4099];

	rig_restart(rig.on_gpu ? NULL : ARGUMENTS("--memory-limit", "cpu=5G"));
	row = rig_create(rig.client, TCOPY_UINT8, SHAPE(4099));
	all = rig_create(rig.client, TCOPY_UINT8, SHAPE(n_rows, 4099));
	for (size_t i = 0; i < sizeof(values); i++)
		values[i] = (uint8_t)(1 + i % 251);
	rig_write(rig.client, row, values);
	ck_assert_ok(tcopy_copy(rig.client, all, row, NULL));

	for (int i = 0; i < 4; i++) {
		int64_t index = LIST(0, n_rows / 2, n_rows - 2, n_rows - 1)[i];

		rig_check_mapped(rig.client,
		                 rig_view(rig.client, all, SHAPE(4099), NULL, index * 4099), values,
		                 sizeof(values));
	}
}

static void *work_on_one_client(void *argument)
{
	int64_t count = 1 + (intptr_t)argument * 5000;
	int64_t *values = calloc(count, sizeof(*values));

	for (int64_t round = 0; round < 100; round++) {
		tcopy_tensor first = rig_create(rig.client, TCOPY_INT64, 1, &count);
		tcopy_tensor second = rig_create(rig.client, TCOPY_INT64, 1, &count);

		values[0] = count * 1000 + round;
		rig_write(rig.client, first, values);
		ck_assert_ok(tcopy_copy(rig.client, second, first, NULL));
		ck_assert_ok(tcopy_delete(rig.client, first));
		values[0] = 0;
		rig_read(rig.client, second, values);
		ck_assert_int_eq(values[0], count * 1000 + round);
		ck_assert_ok(tcopy_delete(rig.client, second));
	}
	free(values);
	return NULL;
}

TEST(eight_threads_share_one_client)
{
	pthread_t threads[8];

	for (intptr_t i = 0; i < 8; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, work_on_one_client, (void *)i),
		                 0);
	for (size_t i = 0; i < 8; i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(rig_bytes_used(), 0);
}
