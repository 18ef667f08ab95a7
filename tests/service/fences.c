/* Asynchronous copies, and their order. */
#include <stdlib.h>

#include "tests/service/rig.h"

/* Enough elements for a copy to outlast the requests that follow it. */
#define N_SLOW (4 * MIB)
#define N_IN_FLIGHT 5000

static tcopy_pair pair_of(tcopy_tensor destination, tcopy_tensor source)
{
	return (tcopy_pair){ .destination.tensor = destination, .source.tensor = source };
}

static tcopy_tensor last_of(tcopy_tensor tensor)
{
	return rig_view(rig.client, tensor, 0, NULL, NULL, N_SLOW - 1);
}

TEST(a_fence_is_polled_and_answers_as_often_as_it_is_asked)
{
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(3));
	tcopy_fence *fence = rig_copy_async(pair_of(copy, rig_count_on(rig.device, 3)), NULL);

	ck_assert_soon(tcopy_fence_wait(fence, 0) != TCOPY_ERROR_TIMEOUT);
	ck_assert_ok(tcopy_fence_wait(fence, 0));
	ck_assert_ok(tcopy_fence_wait(fence, INT64_MAX));
	rig_finish(fence);
	rig_check_mapped(rig.client, copy, (float[]){ 0, 1, 2 }, 12);
}

TEST_LOOP(a_copy_outlives_its_source_and_its_fence, N_ROUTES)
{
	tcopy_tensor copy = rig_create_on(rig.client, DESTINATION_DEVICE(_i), TCOPY_FLOAT32,
	                                  SHAPE(N_SLOW), NULL);
	tcopy_tensor source = rig_count_on(SOURCE_DEVICE(_i), N_SLOW);

	tcopy_fence_free(rig_copy_async(pair_of(copy, source), NULL));
	ck_assert_ok(tcopy_delete(rig.client, source));
	/* This would take the source's memory, and zero it, if the copy did not hold it. */
	rig_create_on(rig.client, SOURCE_DEVICE(_i), TCOPY_FLOAT32, SHAPE(N_SLOW), NULL);
	ck_assert_floats(last_of(copy), N_SLOW - 1);
	ck_assert_soon(rig_status("storages") == 2);
}

TEST(a_read_outlives_its_tensor_its_description_and_its_client)
{
	float *values = calloc(N_SLOW, sizeof(*values));
	int64_t count = N_SLOW;
	tcopy_array array = rig_array(values, TCOPY_FLOAT32, 1, &count);
	tcopy_tensor source = rig_count_on(rig.device, N_SLOW);
	tcopy_fence *fence = rig_copy_async(
		(tcopy_pair){ .destination.array = &array, .source.tensor = source }, NULL);

	explicit_bzero(&array, sizeof(array));
	explicit_bzero(&count, sizeof(count));
	ck_assert_ok(tcopy_delete(rig.client, source));
	tcopy_disconnect(rig.client);
	ck_assert_int_eq((int64_t)values[N_SLOW - 1], N_SLOW - 1);
	rig_finish(fence);
	rig.client = rig_connect();
	free(values);
}

TEST(thousands_in_flight_run_in_order)
{
	static tcopy_tensor cells[N_IN_FLIGHT + 1];
	static tcopy_fence *fences[N_IN_FLIGHT];
	static float values[N_IN_FLIGHT + 1];
	tcopy_tensor base = rig_count_on(rig.device, N_IN_FLIGHT + 1);

	for (int i = 0; i <= N_IN_FLIGHT; i++)
		cells[i] = rig_view(rig.client, base, 0, NULL, NULL, N_IN_FLIGHT - i);
	for (int i = 0; i < N_IN_FLIGHT; i++)
		fences[i] = rig_copy_async(pair_of(cells[i + 1], cells[i]), NULL);
	for (int i = N_IN_FLIGHT; i-- > 0;)
		rig_finish(fences[i]);

	rig_read(rig.client, base, values);
	for (int i = 0; i <= N_IN_FLIGHT; i++)
		ck_assert_int_eq((int)values[i], N_IN_FLIGHT);
}

enum way {
	BY_COPY,
	BY_ASYNC_COPY,
	BY_WRITE,
	BY_ASYNC_WRITE,
	BY_STREAM,
	N_WAYS
};

/* Starts to set every element of @tensor to @value, which must stay until that is done. */
static void fill(enum way way, tcopy_tensor tensor, const tcopy_array *value, tcopy_tensor source)
{
	tcopy_pair write = { .destination.tensor = tensor, .source.array = value };

	if (way == BY_COPY)
		ck_assert_ok(tcopy_copy(rig.client, tensor, source, NULL));
	else if (way == BY_WRITE)
		ck_assert_ok(tcopy_write(rig.client, tensor, value, NULL));
	else
		tcopy_fence_free(
			rig_copy_async(way == BY_ASYNC_WRITE ? write : pair_of(tensor, source),
		                       way == BY_STREAM ? TCOPY_STREAM_LEGACY : NULL));
}

TEST(a_small_copy_never_overtakes_a_large_one_on_its_storage)
{
	const int n_ways = rig_has_cuda() ? N_WAYS : BY_STREAM;
	const int64_t count = rig_has_standin() || rig_has_mock() ? N_SLOW / 16 : N_SLOW;
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_FLOAT32, 1, &count);
	tcopy_tensor tail = rig_view(rig.client, tensor, SHAPE(2), NULL, count - 2);
	tcopy_tensor last = rig_view(rig.client, tail, 0, NULL, NULL, 1);
	tcopy_tensor numbers = rig_count_on(rig.device, 64);

	if (rig_has_cuda())
		ck_assert_int_eq(rig_cuda("cuCtxSynchronize", 0, 0, 0), 0);
	for (int i = 0; i < n_ways * n_ways; i++) {
		float values[] = { (float)(2 * i + 1), (float)(2 * i + 2) };
		tcopy_array first = rig_array(&values[0], TCOPY_FLOAT32, 0, NULL);
		tcopy_array second = rig_array(&values[1], TCOPY_FLOAT32, 0, NULL);
		tcopy_tensor first_source = rig_view(rig.client, numbers, 0, NULL, NULL, 2 * i + 1);
		tcopy_tensor second_source = rig_view(rig.client, numbers, 0, NULL, NULL,
		                                      2 * i + 2);

		fill(i / n_ways, tensor, &first, first_source);
		fill(i % n_ways, last, &second, second_source);
		ck_assert_floats(tail, values[0], values[1]);
	}
}

TEST(a_write_waits_for_an_earlier_copy_that_reads_its_storage)
{
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(N_SLOW));
	tcopy_tensor source = rig_count_on("cpu", N_SLOW);
	tcopy_tensor last = last_of(source);
	tcopy_fence *fence = rig_copy_async(pair_of(copy, source), NULL);

	rig_write(rig.client, last, &(float){ -1 });
	rig_finish(fence);
	ck_assert_floats(last_of(copy), N_SLOW - 1);
}
