/* Waiting for fences and names on one descriptor. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/rig.h"

#define N_FENCES 2000
#define N_VERSIONS 200

static tcopy_poller *poller;

static bool is_readable(int timeout_ms)
{
	return poll(&(struct pollfd){ tcopy_poller_fd(poller), POLLIN, 0 }, 1, timeout_ms) == 1;
}

/* It looks only when the descriptor says so. */
static tcopy_event await_event(void)
{
	tcopy_event event;

	do {
		ck_assert(is_readable(20000));
		ck_assert_ok(tcopy_poller_next(poller, &event));
	} while (event.kind == TCOPY_EVENT_NONE);
	return event;
}

/* Moves the waits on until the descriptor is quiet. None may end. */
static void check_all_wait(void)
{
	tcopy_event event;

	do {
		ck_assert_ok(tcopy_poller_next(poller, &event));
		ck_assert_int_eq(event.kind, TCOPY_EVENT_NONE);
	} while (is_readable(30));
}

static void add_open(tcopy_client *client, uint64_t newer_than, int64_t timeout_ms, uint64_t tag)
{
	tcopy_open_options options = { .size = sizeof(options),
		                       .newer_than = newer_than,
		                       .timeout_ms = timeout_ms };

	ck_assert_ok(tcopy_poller_add_open(poller, client, "m", &options, tag));
}

static uint64_t await_version(uint64_t tag)
{
	tcopy_event event = await_event();
	uint64_t version = tcopy_bundle_version(event.bundle);

	ck_assert_ok(event.status);
	ck_assert(event.kind == TCOPY_EVENT_OPEN && event.tag == tag);
	tcopy_bundle_close(event.bundle);
	return version;
}

static void publish(tcopy_client *client)
{
	ck_assert_ok(tcopy_publish(client, "m", NULL, 0, NULL, NULL));
}

static void stop_daemon(void)
{
	ck_assert_int_eq(kill(rig.daemon, SIGSTOP), 0);
	ck_assert_int_eq(waitpid(rig.daemon, NULL, WUNTRACED), rig.daemon);
}

TEST(one_descriptor_serves_many_fences_and_a_name)
{
	tcopy_array array = rig_array((float[]){ 7, 7 }, TCOPY_FLOAT32, SHAPE(2));
	tcopy_tensor source = rig_count_on(rig.device, 2), copy = rig_count_on(rig.device, 2);
	tcopy_tensor written = rig_count_on(rig.device, 2);
	static bool has_ended[N_FENCES];

	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(rig.client, 0, TCOPY_FOREVER, N_FENCES);
	for (uint64_t i = 0; i < N_FENCES; i++) {
		tcopy_fence *fence = rig_copy_async(
			i % 100 ? (tcopy_pair){ { copy, NULL }, { source, NULL } }
				: (tcopy_pair){ { written, NULL }, { .array = &array } },
			NULL);

		ck_assert_ok(tcopy_poller_add_fence(poller, fence, i));
		tcopy_fence_free(fence);
	}
	for (int i = 0; i < N_FENCES; i++) {
		tcopy_event event = await_event();

		ck_assert(event.kind == TCOPY_EVENT_FENCE && event.status == TCOPY_OK &&
		          !has_ended[event.tag]);
		has_ended[event.tag] = true;
	}
	ck_assert_floats(written, 7, 7);
	check_all_wait();
	publish(rig.client);
	ck_assert_uint_eq(await_version(N_FENCES), 1);
	check_all_wait();
	tcopy_poller_free(poller);
}

CUDA_TEST(a_fence_that_waits_for_a_stream_wakes_each_of_its_waits)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 2);
	void *stream = rig_stream_new();
	tcopy_fence *fence;

	rig_stream_hold(stream);
	fence = rig_copy_async(
		(tcopy_pair){ { tensor, NULL }, { rig_count_on(rig.device, 2), NULL } }, stream);
	ck_assert_ok(tcopy_poller_create(&poller));
	for (uint64_t tag = 1; tag <= 3; tag++)
		ck_assert_ok(tcopy_poller_add_fence(poller, fence, tag));
	tcopy_poller_cancel(poller, 2);
	check_all_wait();
	rig_stream_release(stream);
	ck_assert_uint_eq(await_event().tag, 1);
	ck_assert_uint_eq(await_event().tag, 3);
	rig_finish(fence);
	tcopy_poller_free(poller);
	rig_stream_free(stream);
}

GPU_TEST(a_worker_that_only_follows_a_name_releases_its_parked_version)
{
	tcopy_tensor tensor = rig_count_on(rig.device, 2);
	tcopy_client *observer = rig.client, *worker = rig_connect();
	tcopy_mapping *mapping;

	rig_publish(observer, "m", tensor);
	ck_assert_ok(tcopy_map(worker, rig_open(worker, "m", false), &mapping));
	publish(observer);
	ck_assert_ok(tcopy_delete_all(observer));
	ck_assert_ok(tcopy_delete_all(worker));
	tcopy_unmap(mapping);

	tcopy_keep_parked(true);
	ck_assert_int_eq(rig_status("storages"), 1);
	tcopy_keep_parked(false);
	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(worker, 2, TCOPY_FOREVER, 1);
	tcopy_keep_parked(true);
	ck_assert_soon(rig_status("storages") == 0);
	tcopy_keep_parked(false);
	tcopy_poller_free(poller);
	tcopy_disconnect(worker);
}

HOST_TEST(a_wait_fails_as_an_open_does)
{
	ck_assert_ok(tcopy_poller_create(&poller));
	for (int64_t timeout_ms = 0; timeout_ms <= 20; timeout_ms += 20) {
		add_open(rig.client, 0, timeout_ms, 1);
		ck_assert_refused(await_event().status, TCOPY_ERROR_NOT_FOUND, "no name 'm'");
	}
	publish(rig.client);
	add_open(rig.client, 1, 60000, 2);
	add_open(rig.client, 1, 20, 1);
	ck_assert_refused(tcopy_poller_add_open(poller, rig.client, "m", NULL, 1),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "the tag 1 already");
	ck_assert_refused(tcopy_poller_add_open(poller, rig.client, "a:b", NULL, 3),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "'a:b'");
	ck_assert_refused(await_event().status, TCOPY_ERROR_TIMEOUT, "not newer than 1");
	check_all_wait();
	tcopy_poller_free(poller);
}

HOST_TEST(no_call_waits_for_a_stopped_daemon_and_what_was_given_up_is_given_back)
{
	tcopy_tensor tensor = rig_count_on("cpu", 2);
	int n_descriptors = rig_count_descriptors(getpid());
	tcopy_fence *fence;

	rig_publish(rig.client, "m", tensor);
	ck_assert_ok(tcopy_poller_create(&poller));
	stop_daemon();
	fence = rig_copy_async((tcopy_pair){ { tensor, NULL }, { tensor, NULL } }, NULL);
	ck_assert_ok(tcopy_poller_add_fence(poller, fence, 0));
	/* So many requests fill the socket. */
	for (uint64_t tag = 1; tag <= 3000; tag++)
		add_open(rig.client, 0, 0, tag);
	check_all_wait();
	for (uint64_t tag = 1; tag <= 3000; tag++)
		tcopy_poller_cancel(poller, tag);
	add_open(rig.client, 0, 1, 1);
	ck_assert_refused(await_event().status, TCOPY_ERROR_TIMEOUT, "has not answered in time");
	add_open(rig.client, 0, 0, 1);
	check_all_wait();

	kill(rig.daemon, SIGCONT);
	ck_assert_int_eq(await_event().kind, TCOPY_EVENT_FENCE);
	ck_assert_uint_eq(await_version(1), 1);
	rig_finish(fence);
	tcopy_poller_free(poller);
	ck_assert_soon(json_integer_value(json_object_get(rig_client_row(getpid()), "handles")) ==
	               1);
	ck_assert_int_eq(rig_count_descriptors(getpid()), n_descriptors);
}

HOST_TEST(a_cancelled_wait_leaves_the_daemons_queue)
{
	rig_restart(ARGUMENTS("--user-limit", "waits=1"));
	ck_assert_ok(tcopy_poller_create(&poller));
	for (int round = 0; round < 3; round++) {
		tcopy_poller_cancel(poller, 1);
		add_open(rig.client, 0, TCOPY_FOREVER, 1);
		check_all_wait();
	}
	add_open(rig.client, 0, TCOPY_FOREVER, 2);
	ck_assert_refused(await_event().status, TCOPY_ERROR_LIMIT, "waits");
	tcopy_poller_free(poller);
}

static void *publish_many(void *client)
{
	for (int i = 0; i < N_VERSIONS; i++)
		if (tcopy_publish(client, "m", NULL, 0, NULL, NULL) != TCOPY_OK)
			abort();
	return NULL;
}

static void *wait_for_the_end(void *client)
{
	tcopy_open_options options = { .size = sizeof(options), .timeout_ms = TCOPY_FOREVER };
	tcopy_bundle *bundle;

	if (tcopy_open(client, "end", &options, &bundle) != TCOPY_OK)
		abort();
	tcopy_bundle_close(bundle);
	return NULL;
}

HOST_TEST(no_answer_is_missed_when_other_threads_read_it)
{
	pthread_t publisher, reader;

	ck_assert_ok(tcopy_poller_create(&poller));
	ck_assert_int_eq(pthread_create(&publisher, NULL, publish_many, rig.client), 0);
	ck_assert_int_eq(pthread_create(&reader, NULL, wait_for_the_end, rig.client), 0);
	for (uint64_t version = 0; version < N_VERSIONS; version = await_version(1))
		add_open(rig.client, version, TCOPY_FOREVER, 1);
	ck_assert_ok(tcopy_publish(rig.client, "end", NULL, 0, NULL, NULL));
	pthread_join(publisher, NULL);
	pthread_join(reader, NULL);
	tcopy_poller_free(poller);
}

/* In the second round, another call is first to notice. */
TEST_LOOP(a_wait_for_a_name_outlasts_a_restart, rig_has_gpu() ? 0 : 2)
{
	tcopy_client *waiter;

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	waiter = rig_connect();
	publish(rig.client);
	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(waiter, 1, TCOPY_FOREVER, 1);
	check_all_wait();
	rig_crash();
	publish(_i ? waiter : rig.client);
	ck_assert_uint_eq(await_version(1), 2);
	tcopy_poller_free(poller);
	tcopy_disconnect(waiter);
}

HOST_TEST(a_daemons_death_fails_a_fence_and_a_name_waits_for_the_next)
{
	tcopy_client *waiter = rig_connect();
	tcopy_tensor tensor = rig_count_on("cpu", 2);
	tcopy_fence *fence;

	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(waiter, 0, TCOPY_FOREVER, 1);
	stop_daemon();
	fence = rig_copy_async((tcopy_pair){ { tensor, NULL }, { tensor, NULL } }, NULL);
	ck_assert_ok(tcopy_poller_add_fence(poller, fence, 2));
	tcopy_fence_free(fence);
	check_all_wait();
	rig_kill_daemon();
	ck_assert_refused(await_event().status, TCOPY_ERROR_DISCONNECTED, "lost the daemon");
	add_open(waiter, 0, 120, 2);
	ck_assert_refused(await_event().status, TCOPY_ERROR_DISCONNECTED, "no daemon listens");

	rig_restart(NULL);
	publish(rig.client);
	await_version(1);
	tcopy_poller_free(poller);
	tcopy_disconnect(waiter);
}

HOST_TEST(disconnecting_ends_only_that_clients_waits)
{
	tcopy_client *leaver = rig_connect();

	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(leaver, 0, TCOPY_FOREVER, 1);
	add_open(rig.client, 0, TCOPY_FOREVER, 2);
	check_all_wait();
	tcopy_disconnect(leaver);
	ck_assert_refused(await_event().status, TCOPY_ERROR_DISCONNECTED,
	                  "closed while it waited for 'm'");
	ck_assert_soon(rig_status("clients") == 1);
	publish(rig.client);
	await_version(2);
	tcopy_poller_free(poller);
}

static void use_a_poller_of_ones_own(tcopy_client *client)
{
	tcopy_event event;

	ck_assert_refused(tcopy_poller_next(poller, &event), TCOPY_ERROR_UNSUPPORTED,
	                  "before fork");
	tcopy_poller_free(poller);
	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(client, 0, TCOPY_FOREVER, 1);
	check_all_wait();
	rig_checkpoint();
	await_version(1);
	tcopy_poller_free(poller);
}

HOST_TEST(a_child_leaves_its_parents_waits_alone)
{
	pid_t child;

	ck_assert_ok(tcopy_poller_create(&poller));
	add_open(rig.client, 0, TCOPY_FOREVER, 1);
	check_all_wait();
	add_open(rig.client, 1, TCOPY_FOREVER, 2);
	child = rig_fork(use_a_poller_of_ones_own);
	rig_await_checkpoint();
	ck_assert(is_readable(0));
	publish(rig.client);
	rig_resume();
	await_version(1);
	rig_join(child);
	tcopy_poller_free(poller);
}
