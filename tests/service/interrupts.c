/* Calls that give up on a daemon that does not answer, or on a stream that does not end. */
#include <signal.h>
#include <sys/wait.h>

#include "tests/service/rig.h"

static bool give_up(void *context UNUSED, uint64_t done UNUSED, uint64_t total UNUSED)
{
	return false;
}

static void set_impatient(bool is_impatient)
{
	tcopy_set_interrupt((tcopy_interrupt){ is_impatient ? give_up : NULL, NULL });
}

static void stop_daemon(void)
{
	kill(rig.daemon, SIGSTOP);
	ck_assert_int_eq(waitpid(rig.daemon, NULL, WUNTRACED), rig.daemon);
}

static void resume_daemon(void)
{
	set_impatient(false);
	kill(rig.daemon, SIGCONT);
}

#define ck_assert_cancelled(call) ck_assert_refused(call, TCOPY_ERROR_CANCELLED, "cancelled")

TEST(cancelled_calls_leave_nothing_behind)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor held = rig_create(rig.client, TCOPY_UINT8, SHAPE(9 * MIB));
	tcopy_client *other = rig_connect();
	char token[TCOPY_TOKEN_SIZE];
	tcopy_mapping *mapping;
	tcopy_client *client;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	tcopy_lock *lock;
	char *json;

	rig_publish(rig.client, "a", held);
	stop_daemon();
	set_impatient(true);
	ck_assert_cancelled(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor));
	ck_assert_cancelled(tcopy_slice(rig.client, held, 0, 0, 1, 1, &tensor));
	ck_assert_cancelled(tcopy_map(rig.client, held, &mapping));
	ck_assert_cancelled(tcopy_open(rig.client, "a", NULL, &bundle));
	ck_assert_cancelled(tcopy_share(rig.client, held, NULL, token));
	ck_assert_cancelled(tcopy_lock_acquire(rig.client, "a", NULL, &lock));
	ck_assert_cancelled(
		tcopy_bundle_create(rig.client, &(tcopy_entry){ "w", held }, 1, NULL, &bundle));
	ck_assert_cancelled(tcopy_report_status(rig.client, &json));
	ck_assert_cancelled(tcopy_connect(NULL, &client));
	ck_assert_ok(tcopy_delete(rig.client, held));
	resume_daemon();

	/* The client makes no further call. */
	client = rig.client;
	rig.client = other;
	ck_assert_soon(tcopy_lock_acquire(other, "a", NULL, &lock) == TCOPY_OK);
	ck_assert_ok(tcopy_unlock(lock));
	ck_assert_ok(tcopy_unpublish(other, "a"));
	ck_assert_soon(rig_status("storages") == 0 && rig_bytes_reserved() == 0);
	tcopy_disconnect(client);
}

HOST_TEST(a_stopped_daemon_ends_every_wait_that_has_a_time)
{
	tcopy_open_options open = { .size = sizeof(open), .timeout_ms = 1 };
	tcopy_lock_options options = { .size = sizeof(options), .timeout_ms = 1 };
	tcopy_tensor tensor = rig_count_on("cpu", 2);
	tcopy_client *other = rig_connect();
	tcopy_lock *held, *lock;
	tcopy_bundle *bundle;
	tcopy_fence *fence;

	ck_assert_ok(tcopy_lock_acquire(other, "held", NULL, &held));
	stop_daemon();
	fence = rig_copy_async(
		(tcopy_pair){ .destination.tensor = tensor, .source.tensor = tensor }, NULL);
	ck_assert_refused(tcopy_open(rig.client, "a", &open, &bundle), TCOPY_ERROR_TIMEOUT,
	                  "not answered");
	ck_assert_refused(tcopy_lock_acquire(rig.client, "a", &options, &lock), TCOPY_ERROR_TIMEOUT,
	                  "not answered");
	ck_assert_refused(tcopy_drain(rig.client, 1), TCOPY_ERROR_TIMEOUT, "not done after 1 ms");
	ck_assert_ok(tcopy_unlock(held));
	resume_daemon();

	rig_finish(fence);
	ck_assert_ok(tcopy_lock_acquire(other, "held", NULL, &held));
	ck_assert_ok(tcopy_unlock(held));
	tcopy_disconnect(other);
}

static bool go_on(void *context UNUSED, uint64_t done UNUSED, uint64_t total UNUSED)
{
	return true;
}

HOST_TEST(a_cancelled_attach_can_be_tried_again)
{
	tcopy_tensor tensor = rig_count_on("cpu", 2);
	char token[TCOPY_TOKEN_SIZE];

	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, token));
	ck_assert_ok(tcopy_delete_all(rig.client));
	stop_daemon();
	set_impatient(true);
	ck_assert_cancelled(tcopy_attach(rig.client, token, &tensor));
	resume_daemon();
	ck_assert_soon(json_integer_value(json_object_get(rig_client_row(getpid()), "handles")) ==
	               0);

	tcopy_set_interrupt((tcopy_interrupt){ go_on, NULL });
	ck_assert_ok(tcopy_attach(rig.client, token, &tensor));
	ck_assert_floats(tensor, 0, 1);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	ck_assert_int_eq(rig_status("storages"), 0);
}

HOST_TEST(nothing_overtakes_a_cancelled_copy)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(4 * MIB));
	tcopy_tensor last = rig_view(rig.client, tensor, SHAPE(1), NULL, 4 * MIB - 1);
	tcopy_array seven = rig_array((float[]){ 7 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_mapping *mapping;
	tcopy_tensor source;

	/* This client has not mapped it read-only, so the copy is the daemon's. */
	rig_publish(rig.client, "source", rig_count_on("cpu", 4 * MIB));
	source = rig_open(rig.client, "source", false);
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	stop_daemon();
	set_impatient(true);
	ck_assert_cancelled(tcopy_copy(rig.client, tensor, source, NULL));
	ck_assert_cancelled(tcopy_copy(rig.client, last, last, NULL));
	ck_assert_cancelled(tcopy_write(rig.client, last, &seven, NULL));
	resume_daemon();
	ck_assert_ok(tcopy_write(rig.client, last, &seven, NULL));
	ck_assert_floats(rig_view(rig.client, tensor, SHAPE(2), NULL, 4 * MIB - 2), 4 * MIB - 2, 7);
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_unpublish(rig.client, "source"));
}

HOST_TEST(a_cancelled_disconnect_ends_its_copies)
{
	tcopy_client *client = rig_connect();
	tcopy_tensor tensor = rig_create(client, TCOPY_FLOAT32, SHAPE(1));
	tcopy_array seven = rig_array((float[]){ 7 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_pair pair = { .destination.tensor = tensor, .source.array = &seven };
	tcopy_fence *fences[2];

	stop_daemon();
	for (int i = 0; i < 2; i++)
		ck_assert_ok(tcopy_copy_async(client, &pair, 1, NULL, &fences[i]));
	set_impatient(true);
	tcopy_disconnect(client);
	resume_daemon();
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(tcopy_fence_wait(fences[i], 0), TCOPY_ERROR_CANCELLED);
		tcopy_fence_free(fences[i]);
	}
}

GPU_TEST(waits_for_a_stream_can_be_cancelled_and_keep_their_time)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	tcopy_copy_options options = { .size = sizeof(options), .stream = rig_stream_new() };
	tcopy_open_options open = { .size = sizeof(open), .timeout_ms = 1 };
	tcopy_mapping *mapping;
	tcopy_bundle *bundle;

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	rig_stream_hold(options.stream);
	rig_stream_fill(options.stream, tcopy_mapping_data(mapping), 7, 1);
	set_impatient(true);
	ck_assert_cancelled(tcopy_stream_wait(rig.client, rig.device, options.stream));
	ck_assert_cancelled(tcopy_copy(rig.client, tensor, tensor, &options));
	tcopy_unmap(mapping);
	ck_assert_cancelled(tcopy_unpark());
	ck_assert_cancelled(tcopy_unpublish(rig.client, "a"));
	set_impatient(false);
	ck_assert_refused(tcopy_open(rig.client, "a", &open, &bundle), TCOPY_ERROR_NOT_FOUND,
	                  "'a'");

	rig_stream_release(options.stream);
	ck_assert_ok(tcopy_unpark());
	rig_check_mapped(rig.client, tensor, "\7", 1);
	rig_stream_free(options.stream);
}

GPU_TEST(a_cancelled_adoption_says_when_its_memory_may_be_freed)
{
	float *memory = rig_gpu_memory_new((float[4]){ 0 }, sizeof(float[4]));
	tcopy_array array = rig_array(memory, TCOPY_FLOAT32, SHAPE(4));
	tcopy_adopt_options refused = { .size = sizeof(refused), .mode = 07777 };
	tcopy_fence *returned[2];
	tcopy_tensor tensor;

	array.device = rig.device;
	stop_daemon();
	set_impatient(true);
	ck_assert_cancelled(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned[0]));
	ck_assert_cancelled(tcopy_adopt(rig.client, &array, &refused, &tensor, &returned[1]));
	ck_assert_int_eq(tcopy_fence_wait(returned[0], 0), TCOPY_ERROR_TIMEOUT);
	resume_daemon();
	rig_finish(returned[0]);
	rig_finish(returned[1]);
	rig_gpu_memory_free(memory);
}
