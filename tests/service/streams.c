/* Copies that are ordered after the caller's own GPU work. */
#include "tests/service/rig.h"

#define N_BYTES 4096

/* A source whose 7s are queued on a stream that is held, and a destination of zeros. */
struct held {
	void *stream;
	tcopy_mapping *mapping;
	tcopy_pair pair;
};

static struct held held_new(void)
{
	struct held held = {
		.stream = rig_stream_new(),
		.pair.destination.tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(N_BYTES)),
		.pair.source.tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(N_BYTES)),
	};

	ck_assert_ok(tcopy_map(rig.client, held.pair.source.tensor, &held.mapping));
	rig_stream_hold(held.stream);
	rig_stream_fill(held.stream, tcopy_mapping_data(held.mapping), 7, N_BYTES);
	return held;
}

static void held_free(struct held *held)
{
	tcopy_unmap(held->mapping);
	rig_stream_free(held->stream);
}

static void check_filled(tcopy_tensor tensor, uint8_t value)
{
	uint8_t expected[N_BYTES];
	uint8_t found[N_BYTES];

	rig_read(rig.client, tensor, found);
	ck_assert_bytes(found, memset(expected, value, N_BYTES), N_BYTES);
}

GPU_TEST(a_copy_waits_for_a_slow_stream_and_its_fence_times_out)
{
	struct held held = held_new();
	tcopy_fence *fence = rig_copy_async(held.pair, held.stream);

	ck_assert_refused(tcopy_fence_wait(fence, 0), TCOPY_ERROR_TIMEOUT, "");
	ck_assert_refused(tcopy_fence_wait(fence, 20), TCOPY_ERROR_TIMEOUT, "20 ms");
	ck_assert_ok(tcopy_delete(rig.client, held.pair.source.tensor));
	rig_stream_release(held.stream);
	rig_finish(fence);
	check_filled(held.pair.destination.tensor, 7);
	held_free(&held);
}

/* The stand-in runs queued work only when it is waited for, so a missing wait gives zeros. */
TEST_LOOP(every_call_waits_for_the_stream, rig_has_gpu() ? 4 : 0)
{
	struct held held = held_new();
	tcopy_copy_options options = { .size = sizeof(options), .stream = held.stream };
	tcopy_put_options put = { .size = sizeof(put), .device = "cpu", .stream = held.stream };
	tcopy_tensor result = held.pair.destination.tensor;
	uint8_t bytes[N_BYTES] = { 0 };
	tcopy_array array = rig_array(bytes, TCOPY_UINT8, SHAPE(N_BYTES));

	rig_stream_release(held.stream);
	if (_i == 0) {
		ck_assert_ok(tcopy_copy(rig.client, result, held.pair.source.tensor, &options));
	} else if (_i == 1) {
		ck_assert_ok(tcopy_copy_many(rig.client, &held.pair, 1, &options));
	} else if (_i == 2) {
		ck_assert_ok(tcopy_put(rig.client, &held.pair.source, 1, &put, &result));
	} else {
		ck_assert_ok(tcopy_read(rig.client, &array, held.pair.source.tensor, &options));
		rig_write(rig.client, result, bytes);
	}
	check_filled(result, 7);
	held_free(&held);
}

GPU_TEST(a_held_stream_blocks_no_unrelated_copy)
{
	struct held held = held_new();
	tcopy_fence *fence = rig_copy_async(held.pair, held.stream);
	tcopy_pair other = { .destination.tensor = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(3)),
		             .source.tensor = rig_count_on(rig.device, 3) };

	ck_assert_ok(tcopy_copy_many(rig.client, &other, 1, NULL));
	rig_finish(rig_copy_async(other, NULL));
	ck_assert_floats(other.destination.tensor, 0, 1, 2);

	ck_assert_int_eq(tcopy_fence_wait(fence, 0), TCOPY_ERROR_TIMEOUT);
	rig_stream_release(held.stream);
	rig_finish(fence);
	held_free(&held);
}

GPU_TEST(later_copies_on_its_storages_queue_behind_a_held_stream)
{
	struct held held = held_new();
	tcopy_tensor second = rig_create(rig.client, TCOPY_UINT8, SHAPE(N_BYTES));
	tcopy_tensor third = rig_create(rig.client, TCOPY_UINT8, SHAPE(N_BYTES));
	tcopy_fence *fence;

	tcopy_fence_free(rig_copy_async(held.pair, held.stream));
	tcopy_fence_free(rig_copy_async(
		(tcopy_pair){ .destination.tensor = second, .source = held.pair.destination },
		NULL));
	fence = rig_copy_async((tcopy_pair){ .destination.tensor = third, .source.tensor = second },
	                       NULL);
	ck_assert_int_eq(tcopy_fence_wait(fence, 20), TCOPY_ERROR_TIMEOUT);
	rig_stream_release(held.stream);
	check_filled(third, 7);
	rig_finish(fence);
	held_free(&held);
}

GPU_TEST(a_fence_fails_for_good_when_the_daemon_dies)
{
	struct held held = held_new();
	tcopy_fence *fence = rig_copy_async(held.pair, held.stream);

	rig_kill_daemon();
	rig_stream_release(held.stream);
	for (int i = 0; i < 2; i++)
		ck_assert_refused(tcopy_fence_wait(fence, TCOPY_FOREVER), TCOPY_ERROR_DISCONNECTED,
		                  "daemon");
	tcopy_fence_free(fence);
	held_free(&held);
	rig_restart(NULL);
}

TEST_LOOP(a_gpu_array_waits_for_its_stream_or_the_default_one, rig_has_gpu() ? 2 : 0)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(N_BYTES));
	tcopy_array array = rig_array(rig_gpu_memory_new((uint8_t[N_BYTES]){ 0 }, N_BYTES),
	                              TCOPY_UINT8, SHAPE(N_BYTES));
	tcopy_copy_options options = { .size = sizeof(options),
		                       .stream = _i ? rig_stream_new() : NULL };

	array.device = rig.device;
	/* The first round also maps the tensor, which might wait for the stream by accident. */
	for (uint8_t value = 6; value <= 7; value++) {
		rig_stream_fill(options.stream, array.data, value, N_BYTES);
		ck_assert_ok(tcopy_write(rig.client, tensor, &array, &options));
		check_filled(tensor, value);
	}
	rig_gpu_memory_free(array.data);
	if (options.stream)
		rig_stream_free(options.stream);
}

/* The stand-in runs the fill only when it is waited for. */
TEST_LOOP(a_mapped_tensor_is_used_only_after_the_default_stream, rig_has_gpu() ? 4 : 0)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(N_BYTES));
	tcopy_tensor result = rig_create_on(rig.client, "cpu", TCOPY_UINT8, SHAPE(N_BYTES), NULL);
	tcopy_client *other = rig_connect();
	char token[TCOPY_TOKEN_SIZE];
	uint8_t found[N_BYTES];
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	ck_assert_int_eq(rig_cuda("cuCtxSynchronize", 0, 0, 0), 0);
	rig_stream_fill(NULL, tcopy_mapping_data(mapping), 7, N_BYTES);
	if (_i == 0) {
		ck_assert_ok(tcopy_copy(rig.client, result, tensor, NULL));
		rig_read(rig.client, result, found);
	} else if (_i == 1) {
		rig_read(rig.client, tensor, found);
	} else if (_i == 2) {
		rig_publish(rig.client, "a", tensor);
		rig_read(other, rig_open(other, "a", false), found);
	} else {
		ck_assert_ok(tcopy_share(rig.client, tensor, NULL, token));
		ck_assert_ok(tcopy_attach(other, token, &result));
		rig_read(other, result, found);
	}
	ck_assert(found[0] == 7 && found[N_BYTES - 1] == 7);
	tcopy_unmap(mapping);
	tcopy_disconnect(other);
}
