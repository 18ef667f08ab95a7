/* What survives the daemon, and how clients carry on. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

/* Memory that is shared by IPC handle does not survive. */
#define SURVIVING_TEST(name) TEST_LOOP(name, !rig_shares_by_ipc())

static void supervise(void)
{
	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise"));
}

static tcopy_bundle *open_bundle(const char *name)
{
	tcopy_open_options options = { .size = sizeof(options) };
	tcopy_bundle *bundle;

	ck_assert_ok(tcopy_open(rig.client, name, &options, &bundle));
	return bundle;
}

static tcopy_tensor find(const tcopy_bundle *bundle, const char *key)
{
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_bundle_find(bundle, key, &tensor));
	return tensor;
}

static uint64_t publish_empty(const char *name, bool is_ephemeral)
{
	tcopy_publish_options options = { .size = sizeof(options), .ephemeral = is_ephemeral };
	uint64_t version;

	ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, &options, &version));
	return version;
}

static char long_text[100000];

static void publish_a_model(void)
{
	tcopy_create_options shared = { .size = sizeof(shared),
		                        .device = rig.device,
		                        .mode = 0644 };
	tcopy_reinterpret_options negated = {
		.size = sizeof(negated), .offset = 1, .strides = LIST(2), .negate = true
	};
	tcopy_metadatum metadata[] = { { "step", "7" },
		                       { "long", memset(long_text, 'x', sizeof(long_text) - 1) } };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = metadata,
		                          .n_metadata = 2 };
	tcopy_entry entries[] = {
		{ "w", rig_count_on(rig.device, 6) },
		{ "view", { 0 } },
		{ "empty", rig_create(rig.client, TCOPY_INT8, SHAPE(3, 0)) },
		{ "host", rig_create_pinned(TCOPY_FLOAT32, SHAPE(3 * MIB)) },
		{ "shared", { 0 } },
		{ "read-only", { 0 } },
	};

	ck_assert_ok(tcopy_reinterpret(rig.client, entries[0].tensor, SHAPE(2), &negated,
	                               &entries[1].tensor));
	ck_assert_ok(tcopy_create(rig.client, TCOPY_BOOL, 0, NULL, &shared, &entries[4].tensor));
	rig_publish(rig.client, "model", rig_count_on(rig.device, 1));
	rig_publish(rig.client, "alias", entries[0].tensor);
	entries[5].tensor = rig_open(rig.client, "alias", false);
	ck_assert_ok(
		tcopy_publish(rig.client, "model", entries, ARRAY_SIZE(entries), &options, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

SURVIVING_TEST(a_name_comes_back_whole_after_each_of_several_restarts)
{
	tcopy_open_options writable = { .size = sizeof(writable), .writable = true };
	tcopy_tensor_info before[6];
	tcopy_bundle *bundle;
	int64_t n_used;

	supervise();
	publish_a_model();
	n_used = rig_bytes_used();
	for (int round = 0; round < 4; round++) {
		pid_t pid = (pid_t)rig_status("pid");
		const tcopy_entry *entries;
		size_t count;

		bundle = open_bundle("model");
		entries = tcopy_bundle_entries(bundle, &count);
		ck_assert_uint_eq(count, ARRAY_SIZE(before));
		for (size_t i = 0; i < count; i++) {
			tcopy_tensor_info info = rig_describe(rig.client, entries[i].tensor);

			if (round == 0)
				before[i] = info;
			ck_assert_bytes(&info, &before[i], offsetof(tcopy_tensor_info, borrowed));
		}
		ck_assert_uint_eq(tcopy_bundle_version(bundle), 2);
		ck_assert_str_eq(tcopy_bundle_metadata(bundle, NULL)[0].value, "7");
		ck_assert(strcmp(tcopy_bundle_metadata(bundle, NULL)[1].value, long_text) == 0);
		ck_assert_floats(find(bundle, "view"), -1, -3);
		ck_assert_floats(rig_open(rig.client, "alias", false), 0, 1, 2, 3, 4, 5);
		ck_assert_int_eq(rig_bytes_used(), n_used);
		tcopy_bundle_close(bundle);
		ck_assert_refused(tcopy_open(rig.client, "model", &writable, &bundle),
		                  TCOPY_ERROR_PERMISSION_DENIED, "'read-only' was published");

		kill(round % 2 ? rig.daemon : pid, round % 2 ? SIGHUP : SIGKILL);
		ck_assert_soon(kill(pid, 0) < 0);
	}
}

SURVIVING_TEST(a_client_carries_on_with_its_mappings_and_not_its_handles)
{
	tcopy_array seven = rig_array((float[]){ 7 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_mapping *published, *private;
	tcopy_tensor own, view;
	tcopy_bundle *bundle;
	float found[2];
	bool current;

	supervise();
	rig_publish(rig.client, "a", rig_count_on(rig.device, 2));
	own = rig_count_on(rig.device, 2);
	bundle = open_bundle("a");
	ck_assert_ok(tcopy_map(rig.client, find(bundle, NULL), &published));
	ck_assert_ok(tcopy_map(rig.client, own, &private));
	rig_crash();

	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	ck_assert(current);
	ck_assert_refused(tcopy_reinterpret(rig.client, own, 0, NULL, NULL, &view),
	                  TCOPY_ERROR_DISCONNECTED, "restarted");
	ck_assert_refused(tcopy_write(rig.client, own, &seven, NULL), TCOPY_ERROR_DISCONNECTED,
	                  "restarted");

	/*
	 * The private tensor shares the published one's segment, and must not be given out
	 * again.
	 */
	ck_assert_ok(tcopy_write(rig.client, rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2)),
	                         &seven, NULL));
	rig_peek(tcopy_mapping_data(private), found, sizeof(found));
	ck_assert_bytes(found, ((float[]){ 0, 1 }), sizeof(found));
	ck_assert_ok(tcopy_write(rig.client, rig_open(rig.client, "a", true), &seven, NULL));
	rig_peek(tcopy_mapping_data(published), found, sizeof(found));
	ck_assert_bytes(found, ((float[]){ 7, 7 }), sizeof(found));

	publish_empty("a", false);
	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	ck_assert(!current);
	tcopy_unmap(published);
	tcopy_unmap(private);
	tcopy_bundle_close(bundle);
}

HOST_TEST(versions_never_go_back_and_tokens_locks_and_ephemeral_names_end)
{
	char token[TCOPY_TOKEN_SIZE];
	tcopy_lock *lock, *again;
	tcopy_tensor tensor;

	supervise();
	for (int i = 0; i < 5; i++)
		publish_empty("deleted", false);
	ck_assert_ok(tcopy_unpublish(rig.client, "deleted"));
	rig_crash();
	ck_assert_uint_eq(publish_empty("brief", true), 6);
	ck_assert_ok(tcopy_share(rig.client, rig_count_on("cpu", 1), NULL, token));
	ck_assert_ok(tcopy_lock_acquire(rig.client, "a", NULL, &lock));
	rig_crash();
	rig_crash();

	ck_assert_int_eq(rig_status("names"), 0);
	ck_assert_contains(rig_log(), "dropped 'brief', version 6: it was ephemeral");
	ck_assert_uint_eq(publish_empty("brief", false), 7);
	ck_assert_refused(tcopy_attach(rig.client, token, &tensor), TCOPY_ERROR_NOT_FOUND, "token");
	ck_assert_ok(tcopy_lock_acquire(rig.client, "a", NULL, &again));
	ck_assert_refused(tcopy_unlock(lock), TCOPY_ERROR_CONFLICT, "ended with the daemon");
	ck_assert_refused(tcopy_lock_acquire(rig.client, "a", NULL, &lock), TCOPY_ERROR_TIMEOUT,
	                  "held");
	tcopy_lock_release(again);
}

HOST_TEST(whoever_has_lost_a_lock_to_a_restart_cannot_change_its_name)
{
	tcopy_client *second;
	tcopy_lock *lost, *taken;

	supervise();
	publish_empty("a", false);
	ck_assert_ok(tcopy_lock_acquire(rig.client, "a", NULL, &lost));
	rig_crash();
	second = rig_connect();
	ck_assert_ok(tcopy_lock_acquire(second, "a", NULL, &taken));
	ck_assert_ok(tcopy_publish(second, "a", NULL, 0, NULL, NULL));

	ck_assert_refused(tcopy_publish(rig.client, "a", NULL, 0, NULL, NULL), TCOPY_ERROR_CONFLICT,
	                  "the lock on 'a' ended");
	ck_assert_refused(tcopy_unpublish(rig.client, "a"), TCOPY_ERROR_CONFLICT,
	                  "the lock on 'a' ended");
	publish_empty("b", false);
	ck_assert_int_eq(tcopy_unlock(lost), TCOPY_ERROR_CONFLICT);
	ck_assert_ok(tcopy_unlock(taken));
	ck_assert_uint_eq(publish_empty("a", false), 3);
	tcopy_disconnect(second);
}

CUDA_TEST(names_on_ipc_handles_and_borrowed_memory_are_dropped_and_logged)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = rig.device,
		                         .sharing = TCOPY_SHARING_IPC };
	tcopy_array array = rig_array(NULL, TCOPY_UINT8, SHAPE(4));
	tcopy_fence *returned;
	tcopy_tensor tensor;

	supervise();
	ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(4), &options, &tensor));
	rig_publish(rig.client, "legacy", rig_count_on("cpu", 1));
	rig_publish(rig.client, "legacy", tensor);
	rig_publish(rig.client, "host", rig_count_on("cpu", 2));
	array.data = rig_gpu_memory_new("abcd", 4);
	array.device = rig.device;

	/* The second adoption is the request that finds the daemon restarted. */
	for (int i = 0; i < 2; i++) {
		ck_assert_ok(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned));
		ck_assert_int_eq(tcopy_fence_wait(returned, 0), TCOPY_ERROR_TIMEOUT);
		rig_publish(rig.client, "lent", tensor);
		tcopy_fence_free(returned);
		rig_crash();
	}
	ck_assert_int_eq(rig_status("names"), 1);
	ck_assert_contains(rig_log(), "dropped 'legacy', version 2: memory that is shared by IPC");
	ck_assert_contains(rig_log(), "dropped 'lent', version 1: borrowed");
	ck_assert_floats(rig_open(rig.client, "host", false), 0, 1);
	rig_gpu_memory_free(array.data);
}

#define N_READ (256 * KIB)

struct reader {
	tcopy_mapping *mapping;
	atomic_int n_rounds, n_wrong;
	atomic_bool stopping;
};

static void *keep_reading(void *argument)
{
	struct reader *reader = argument;
	static float found[N_READ];

	for (; !reader->stopping; reader->n_rounds++) {
		memset(found, 0xff, sizeof(found));
		rig_peek(tcopy_mapping_data(reader->mapping), found, sizeof(found));
		for (int64_t i = 0; i < N_READ; i++)
			reader->n_wrong += found[i] != (float)i;
	}
	return NULL;
}

static void provoke_a_sticky_error(void)
{
	tcopy_tensor source = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	tcopy_tensor destination = rig_create(rig.client, TCOPY_INT8, SHAPE(2));
	pid_t pid = (pid_t)rig_status("pid");

	kill(pid, SIGUSR1);
	ck_assert_soon(rig_copy_in_daemon(destination, source) != TCOPY_OK);
	ck_assert_contains(tcopy_last_error(), "ILLEGAL_ADDRESS");
	ck_assert_soon(kill(pid, 0) < 0);
}

TEST_LOOP(a_running_reader_outlasts_a_kill_and_a_fatal_gpu_error,
          rig_shares_by_ipc() ? 0 : 1 + rig_has_cuda())
{
	struct reader reader = { 0 };
	pthread_t thread;

	rig.program = _i ? "tcopyd-faulty" : "tcopyd";
	supervise();
	rig_publish(rig.client, "a", rig_count_on(rig.device, N_READ));
	ck_assert_ok(tcopy_map(rig.client, rig_open(rig.client, "a", false), &reader.mapping));
	pthread_create(&thread, NULL, keep_reading, &reader);

	for (int round = 0; round < 2; round++) {
		tcopy_tensor wide;
		int n_rounds;

		ck_assert_soon(reader.n_rounds > 0);
		(_i ? provoke_a_sticky_error : rig_crash)();
		wide = rig_create(rig.client, TCOPY_FLOAT64, SHAPE(2));
		ck_assert_ok(tcopy_copy(rig.client, wide,
		                        rig_view(rig.client, rig_open(rig.client, "a", false),
		                                 SHAPE(2), NULL, N_READ - 2),
		                        NULL));
		rig_check_mapped(rig.client, wide, (double[]){ N_READ - 2, N_READ - 1 }, 16);
		n_rounds = reader.n_rounds;
		ck_assert_soon(reader.n_rounds > n_rounds + 1);
	}
	reader.stopping = true;
	pthread_join(thread, NULL);
	ck_assert_int_eq(reader.n_wrong, 0);
	tcopy_unmap(reader.mapping);
}

static void *wait_for_a_name_and_a_lock(void *client)
{
	tcopy_open_options open = { .size = sizeof(open), .timeout_ms = TCOPY_FOREVER };
	tcopy_lock_options options = { .size = sizeof(options), .timeout_ms = TCOPY_FOREVER };
	tcopy_bundle *bundle;
	tcopy_lock *lock;

	if (tcopy_lock_acquire(client, "late", &options, &lock) != TCOPY_OK ||
	    tcopy_open(client, "late", &open, &bundle) != TCOPY_OK)
		return strdup(tcopy_last_error());
	tcopy_bundle_close(bundle);
	tcopy_lock_release(lock);
	return NULL;
}

static bool has_been_asked(const char *sample)
{
	char *text;
	bool has;

	ck_assert_ok(tcopy_report_metrics(rig.client, &text));
	has = strstr(text, sample) != NULL;
	free(text);
	return has;
}

static void restart(bool is_supervised)
{
	if (is_supervised) {
		rig_crash();
	} else {
		rig_kill_daemon();
		rig_restart(NULL);
	}
}

TEST_LOOP(waits_go_on_through_a_restart, rig_has_gpu() ? 0 : 2)
{
	tcopy_client *client;
	tcopy_lock *lock;
	pthread_t thread;
	void *failure;

	if (_i)
		supervise();
	client = rig_connect();
	ck_assert_ok(tcopy_lock_acquire(rig.client, "late", NULL, &lock));
	pthread_create(&thread, NULL, wait_for_a_name_and_a_lock, client);
	ck_assert_soon(has_been_asked("tcopy_requests_total{request=\"lock\"} 3"));
	restart(_i);
	tcopy_lock_release(lock);
	ck_assert_soon(has_been_asked("tcopy_requests_total{request=\"watch\"} 1"));
	restart(_i);
	publish_empty("late", false);

	pthread_join(thread, &failure);
	ck_assert_msg(!failure, "%s", (char *)failure);
	tcopy_disconnect(client);
}

HOST_TEST(without_a_keeper_an_equal_version_is_not_taken_for_the_old_one)
{
	tcopy_bundle *bundle;
	bool current;

	publish_empty("a", false);
	bundle = open_bundle("a");
	shell_ok("rm \"$TCOPY_SOCKET.version\"");
	restart(false);
	ck_assert_uint_eq(publish_empty("a", false), tcopy_bundle_version(bundle));
	ck_assert_ok(tcopy_bundle_is_current(bundle, &current));
	ck_assert(!current);
	tcopy_bundle_close(bundle);
}

/* Pages that are not pinned would be taken from under its idle mapping. */
static void keep_a_segment_from_being_freed(tcopy_client *client)
{
	tcopy_create_options pinned = { .size = sizeof(pinned), .pinned = true };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(client, TCOPY_UINT8, SHAPE(10 * MIB), &pinned, &tensor));
	rig_check_mapped(client, tensor, "", 1);
	ck_assert_ok(tcopy_delete_all(client));
	raise(SIGSTOP);
}

static void wait_for_memory(tcopy_client *client)
{
	tcopy_tensor tensor;

	rig_checkpoint();
	ck_assert_int_ne(tcopy_create(client, TCOPY_UINT8, SHAPE(3 * MIB / 2), NULL, &tensor),
	                 TCOPY_OK);
}

/* A running copy keeps the slab in use while the leaving daemon lets go of the names in it. */
HOST_TEST(a_daemon_that_is_leaving_gives_no_published_memory_to_a_waiting_allocation)
{
	static tcopy_pair pairs[200];
	pid_t sleeper, waiter;
	tcopy_fence *fence;
	pid_t pid;

	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cpu=28M"));
	pid = (pid_t)rig_status("pid");
	rig_publish(rig.client, "a", rig_count_on("cpu", 3 * MIB / 8));
	rig_publish(rig.client, "b", rig_count_on("cpu", 1));
	/* This one has no lease on the slab, which would protect it. */
	tcopy_disconnect(rig.client);
	rig.client = rig_connect();
	pairs[0].source.tensor = rig_open(rig.client, "b", false);
	pairs[0].destination.tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(16 * MIB));
	for (size_t i = 1; i < ARRAY_SIZE(pairs); i++)
		pairs[i] = pairs[0];
	sleeper = rig_spawn(keep_a_segment_from_being_freed);
	ck_assert_int_eq(waitpid(sleeper, NULL, WUNTRACED), sleeper);
	waiter = rig_spawn(wait_for_memory);
	rig_await_checkpoint();

	ck_assert_ok(tcopy_copy_async(rig.client, pairs, ARRAY_SIZE(pairs), NULL, &fence));
	rig_resume();
	ck_assert_soon(has_been_asked("tcopy_requests_total{request=\"create\"} 5"));
	kill(rig.daemon, SIGHUP);
	ck_assert_soon(kill(pid, 0) < 0);
	rig_join(waiter);
	rig_kill(sleeper);
	tcopy_fence_free(fence);
	ck_assert_floats(rig_view(rig.client, rig_open(rig.client, "a", false), SHAPE(2), NULL, 1),
	                 1, 2);
}

static bool give_up(void *context UNUSED, uint64_t done UNUSED, uint64_t total UNUSED)
{
	return false;
}

HOST_TEST(a_wait_keeps_its_time_and_can_be_cancelled_while_the_daemon_is_down)
{
	tcopy_open_options open = { .size = sizeof(open), .timeout_ms = 20 };
	tcopy_lock_options options = { .size = sizeof(options), .timeout_ms = 20 };
	tcopy_array one = rig_array((float[]){ 1 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_mapping *mapping;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	tcopy_lock *lock;
	pid_t pid;

	supervise();
	tensor = rig_count_on("cpu", 1);
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	pid = (pid_t)rig_status("pid");
	kill(rig.daemon, SIGSTOP);
	kill(pid, SIGKILL);
	ck_assert_soon(tcopy_write(rig.client, tensor, &one, NULL) == TCOPY_ERROR_DISCONNECTED);

	ck_assert_refused(tcopy_open(rig.client, "a", &open, &bundle), TCOPY_ERROR_TIMEOUT,
	                  "not answered");
	ck_assert_refused(tcopy_lock_acquire(rig.client, "a", &options, &lock), TCOPY_ERROR_TIMEOUT,
	                  "not answered");
	open = (tcopy_open_options){ .size = sizeof(open), .progress = give_up };
	ck_assert_refused(tcopy_open(rig.client, "a", &open, &bundle), TCOPY_ERROR_CANCELLED,
	                  "cancelled");
	kill(rig.daemon, SIGCONT);
	tcopy_unmap(mapping);
}

HOST_TEST(a_relative_socket_is_found_again_from_another_folder)
{
	tcopy_connect_options options = { .size = sizeof(options), .socket = "../socket" };
	tcopy_client *client;

	supervise();
	ck_assert_ok(tcopy_connect(&options, &client));
	ck_assert_int_eq(chdir("/"), 0);
	rig_crash();
	rig_create(client, TCOPY_UINT8, SHAPE(1));
	tcopy_disconnect(client);
}
