/* GPU mappings that their user has dropped. */
#include <malloc.h>
#include <stdio.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define CAPTURE_GLOBAL 0

static tcopy_mapping *map_and_delete(tcopy_client *client, int64_t n_bytes)
{
	tcopy_tensor tensor = rig_create(client, TCOPY_UINT8, 1, &n_bytes);
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	ck_assert_ok(tcopy_delete(client, tensor));
	return mapping;
}

/* Looks without releasing what is parked. */
static bool has_bytes_used(int64_t n_bytes)
{
	bool before = tcopy_keep_parked(true);
	bool has = rig_bytes_used() == n_bytes;

	tcopy_keep_parked(before);
	return has;
}

static void *begin_capture(void)
{
	void *stream = rig_stream_new();

	ck_assert_int_eq(rig_cuda("cuStreamBeginCapture_v2", (uintptr_t)stream, CAPTURE_GLOBAL, 0),
	                 0);
	return stream;
}

static bool capture_has_survived(void *stream)
{
	void *graph = NULL;
	int result = rig_cuda("cuStreamEndCapture", (uintptr_t)stream, (uintptr_t)&graph, 0);

	if (graph)
		rig_cuda("cuGraphDestroy", (uintptr_t)graph, 0, 0);
	rig_stream_free(stream);
	return result == 0;
}

GPU_TEST(unmapping_does_not_wait_and_the_next_request_does)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(3));
	void *stream = rig_stream_new();
	tcopy_mapping *mapping;
	char text[3];

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	rig_stream_hold(stream);
	rig_stream_fill(stream, tcopy_mapping_data(mapping), 'x', 3);
	tcopy_unmap(mapping);
	rig_stream_release(stream);
	rig_read(rig.client, tensor, text);
	ck_assert_bytes(text, "xxx", 3);
	rig_stream_free(stream);
}

STANDIN_TEST(unmapping_makes_no_driver_call_and_one_wait_releases_all)
{
	tcopy_mapping *mappings[200];
	uint64_t n_calls, n_waits;
	tcopy_bundle *bundle;
	bool current;

	rig_publish(rig.client, "a", rig_count_on("cpu", 1));
	ck_assert_ok(tcopy_open(rig.client, "a", NULL, &bundle));
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		mappings[i] = map_and_delete(rig.client, 9 * MIB);

	n_waits = rig_driver_count("cuCtxRecordEvent");
	n_calls = rig_driver_count("calls_by_this_thread");
	for (size_t i = 0; i < ARRAY_SIZE(mappings); i++)
		tcopy_unmap(mappings[i]);
	ck_assert_uint_eq(rig_driver_count("calls_by_this_thread"), n_calls);
	ck_assert(has_bytes_used(ARRAY_SIZE(mappings) * 9 * MIB));

	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	ck_assert(has_bytes_used(0));
	ck_assert_uint_eq(rig_driver_count("cuCtxRecordEvent"), n_waits + 1);
	tcopy_bundle_close(bundle);
}

GPU_TEST(mapping_and_dropping_in_a_loop_parks_once)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	size_t n_allocated = 0;

	for (int i = 0; i < 100000; i++) {
		tcopy_mapping *mapping;

		if (tcopy_map(rig.client, tensor, &mapping) != TCOPY_OK)
			ck_abort_msg("%s", tcopy_last_error());
		tcopy_unmap(mapping);
		if (i == 10)
			n_allocated = mallinfo2().uordblks;
	}
	ck_assert_uint_lt(mallinfo2().uordblks, n_allocated + MIB);
}

/* The stand-in runs the fill only when it is waited for, so a missing wait lets it land later. */
STANDIN_TEST(after_a_wait_that_a_capture_has_refused_the_mapping_stays_parked)
{
	tcopy_mapping *mapping = map_and_delete(rig.client, 4);
	void *stream = rig_stream_new();
	tcopy_tensor reused;
	void *capturing;

	rig_stream_fill(stream, tcopy_mapping_data(mapping), 'x', 4);
	capturing = begin_capture();
	tcopy_unmap(mapping);
	ck_assert_int_eq(rig_bytes_used(), 4);
	ck_assert_refused(tcopy_unpark(), TCOPY_ERROR_DEVICE, "CAPTURE");
	ck_assert(!capture_has_survived(capturing));

	ck_assert_int_eq(rig_bytes_used(), 0);
	reused = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(1));
	rig_stream_free(stream);
	ck_assert_floats(reused, 0);
}

GPU_TEST(a_capture_survives_mapping_and_the_calls_of_a_thread_that_keeps_mappings_parked)
{
	tcopy_tensor unmapped = rig_create(rig.client, TCOPY_UINT8, SHAPE(9 * MIB));
	tcopy_mapping *mapping = map_and_delete(rig.client, 4);
	tcopy_client *other = rig_connect();
	void *stream = begin_capture();

	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_map(rig.client, unmapped, &mapping));
	tcopy_unmap(mapping);
	ck_assert(!tcopy_keep_parked(true));
	ck_assert_int_eq(rig_bytes_used(), 9 * MIB + 4);
	tcopy_disconnect(other);
	ck_assert(tcopy_keep_parked(false));
	ck_assert(capture_has_survived(stream));
	ck_assert_int_eq(rig_bytes_used(), 9 * MIB);
}

STANDIN_TEST(a_capture_survives_the_librarys_own_threads)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(4));
	tcopy_array array = rig_array(rig_gpu_memory_new("abcd", 4), TCOPY_UINT8, SHAPE(4));
	void *held = rig_stream_new();
	tcopy_fence *fence;
	uint64_t n_released;
	void *stream;

	/*
	 * The runner makes its staging and its import, and the janitor drops that, in the capture.
	 */
	array.device = rig.device;
	rig_stream_hold(held);
	fence = rig_copy_async((tcopy_pair){ .destination.tensor = tensor, .source.array = &array },
	                       held);
	stream = begin_capture();
	rig_stream_release(held);
	rig_finish(fence);
	n_released = rig_driver_count("cuMemUnmap") + rig_driver_count("cuIpcCloseMemHandle");
	ck_assert_soon(rig_driver_count("cuMemUnmap") + rig_driver_count("cuIpcCloseMemHandle") >
	               n_released);
	ck_assert(capture_has_survived(stream));
	rig_check_mapped(rig.client, tensor, "abcd", 4);
	rig_stream_free(held);
	rig_gpu_memory_free(array.data);
}

GPU_TEST(a_copy_on_a_capturing_stream_is_refused_and_harms_nothing)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(4));
	tcopy_copy_options options = { .size = sizeof(options), .stream = begin_capture() };

	ck_assert_refused(tcopy_copy(rig.client, tensor, tensor, &options), TCOPY_ERROR_CONFLICT,
	                  "capturing a CUDA graph");
	ck_assert_refused(tcopy_stream_wait(rig.client, rig.device, options.stream),
	                  TCOPY_ERROR_CONFLICT, "capturing a CUDA graph");
	ck_assert(capture_has_survived(options.stream));
}

static void park_and_idle(tcopy_client *client)
{
	tcopy_unmap(map_and_delete(client, 40 * MIB));
	rig_checkpoint();
	ck_assert_ok(tcopy_unpark());
	rig_checkpoint();
}

GPU_TEST(a_process_that_holds_memory_so_is_named)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;
	char part[96];
	pid_t child;

	rig_restart(ARGUMENTS("--memory-limit", "cuda=64M"));
	child = rig_spawn(park_and_idle);
	rig_await_checkpoint();
	ck_assert_soon(json_integer_value(json_object_get(rig_client_row(child), "bytes_parked")) ==
	               40 * MIB);
	ck_assert_contains(shell_ok("tcopyctl clients"), "40.0 MiB   40.0 MiB  40.0 MiB");
	snprintf(part, sizeof(part),
	         "pid %d ('service.test') holds 40.0 MiB, 40.0 MiB dropped but parked", child);
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(40 * MIB), &options, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY, part);

	rig_resume();
	rig_await_checkpoint();
	/* An unmap has no answer, and comes on another connection. */
	ck_assert_soon(json_integer_value(json_object_get(rig_client_row(child), "bytes_parked")) ==
	               0);
	rig_create(rig.client, TCOPY_UINT8, SHAPE(40 * MIB));
	rig_resume();
	rig_join(child);
}

static void idle(tcopy_client *client UNUSED)
{
	rig_checkpoint();
}

GPU_TEST(a_forked_child_holds_nothing_that_its_parent_had_parked)
{
	pid_t child;

	tcopy_unmap(map_and_delete(rig.client, 4));
	child = rig_fork(idle);
	rig_await_checkpoint();
	ck_assert_soon(rig_bytes_used() == 0);
	rig_resume();
	rig_join(child);
}

GPU_TEST(disconnecting_releases_what_is_parked)
{
	tcopy_client *client = rig_connect();

	tcopy_unmap(map_and_delete(client, 4));
	tcopy_disconnect(client);
	ck_assert_soon(has_bytes_used(0));
}
