/* Waiting for a name, a newer version and a lock. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include "tests/service/rig.h"

/* A call on a thread of its own. Its first tick shows that its request is with the daemon. */
struct waiter {
	tcopy_client *client;
	uint64_t newer_than;
	pthread_t thread;
	atomic_int n_ticks;
	atomic_bool gives_up, is_done;
	tcopy_status status;
	tcopy_bundle *bundle;
	tcopy_lock *lock;
};

static bool tick(void *context, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	struct waiter *waiter = context;

	waiter->n_ticks++;
	return !waiter->gives_up;
}

static void *wait_to_open(void *argument)
{
	struct waiter *waiter = argument;
	tcopy_open_options options = { sizeof(options), false, waiter->newer_than,
		                       TCOPY_FOREVER,   tick,  waiter };

	waiter->status = tcopy_open(waiter->client, "m", &options, &waiter->bundle);
	waiter->is_done = true;
	return NULL;
}

static void *wait_to_lock(void *argument)
{
	struct waiter *waiter = argument;
	tcopy_lock_options options = { sizeof(options), TCOPY_FOREVER, tick, waiter };

	waiter->status = tcopy_lock_acquire(waiter->client, "m", &options, &waiter->lock);
	waiter->is_done = true;
	return NULL;
}

static void check_still_waits(const struct waiter *waiter)
{
	int n_ticks = waiter->n_ticks;

	ck_assert_soon(waiter->n_ticks > n_ticks + 1 || waiter->is_done);
	ck_assert(!waiter->is_done);
}

static void start(struct waiter *waiter, void *(*body)(void *))
{
	waiter->client = rig.client;
	ck_assert_int_eq(pthread_create(&waiter->thread, NULL, body, waiter), 0);
	check_still_waits(waiter);
}

static void finish(struct waiter *waiter, tcopy_status status)
{
	pthread_join(waiter->thread, NULL);
	ck_assert_int_eq(waiter->status, status);
}

static void publish(const char *name)
{
	ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, NULL, NULL));
}

HOST_TEST(waiters_wake_for_their_name_and_version_and_not_for_an_unpublish)
{
	struct waiter waiters[] = { { .newer_than = 0 }, { .newer_than = 2 } };

	start(&waiters[0], wait_to_open);
	start(&waiters[1], wait_to_open);
	publish("other");
	check_still_waits(&waiters[0]);
	publish("m");
	finish(&waiters[0], TCOPY_OK);
	publish("m");
	ck_assert_ok(tcopy_unpublish(rig.client, "m"));
	check_still_waits(&waiters[1]);
	publish("m");
	finish(&waiters[1], TCOPY_OK);

	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
		ck_assert_uint_eq(tcopy_bundle_version(waiters[i].bundle),
		                  waiters[i].newer_than + 1);
		tcopy_bundle_close(waiters[i].bundle);
	}
}

TEST_LOOP(a_wait_that_runs_out_says_what_was_missing, rig_has_gpu() ? 0 : 2)
{
	tcopy_open_options options = { .size = sizeof(options),
		                       .newer_than = 1,
		                       .timeout_ms = _i ? 30 : 0 };
	int64_t start_ms = now_ms();
	tcopy_bundle *bundle;

	ck_assert_refused(tcopy_open(rig.client, "m", &options, &bundle), TCOPY_ERROR_NOT_FOUND,
	                  "no name 'm'");
	publish("m");
	ck_assert_refused(tcopy_open(rig.client, "m", &options, &bundle), TCOPY_ERROR_TIMEOUT,
	                  "'m' is at version 1, which is not newer than 1");
	ck_assert_int_ge(now_ms() - start_ms, 2 * options.timeout_ms);
}

static tcopy_lock *lock_now(tcopy_client *client, const char *name)
{
	tcopy_lock *lock;

	ck_assert_ok(tcopy_lock_acquire(client, name, NULL, &lock));
	return lock;
}

HOST_TEST(a_cancelled_wait_leaves_no_claim)
{
	struct waiter waiters[2] = { 0 };
	tcopy_lock *lock = lock_now(rig.client, "m");

	start(&waiters[0], wait_to_open);
	start(&waiters[1], wait_to_lock);
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
		waiters[i].gives_up = true;
		finish(&waiters[i], TCOPY_ERROR_CANCELLED);
	}
	publish("m");
	tcopy_lock_release(lock);
	tcopy_lock_release(lock_now(rig.client, "m"));
}

HOST_TEST(a_lock_passes_in_the_order_of_the_calls)
{
	tcopy_lock_options briefly = { .size = sizeof(briefly), .timeout_ms = 10 };
	tcopy_lock *lock = lock_now(rig.client, "m");
	struct waiter waiters[3] = { 0 };
	tcopy_lock *other;

	ck_assert_refused(tcopy_lock_acquire(rig.client, "m", NULL, &other), TCOPY_ERROR_TIMEOUT,
	                  "the lock on 'm' is held by pid");
	ck_assert_refused(tcopy_lock_acquire(rig.client, "m", &briefly, &other),
	                  TCOPY_ERROR_TIMEOUT, "the lock on 'm' is held by pid");
	tcopy_lock_release(lock_now(rig.client, "other"));

	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++)
		start(&waiters[i], wait_to_lock);
	for (size_t i = 0; i < ARRAY_SIZE(waiters); i++) {
		check_still_waits(&waiters[i]);
		tcopy_lock_release(lock);
		finish(&waiters[i], TCOPY_OK);
		lock = waiters[i].lock;
	}
	tcopy_lock_release(lock);
}

static void hold_lock(tcopy_client *client)
{
	lock_now(client, "m");
	rig_checkpoint();
}

HOST_TEST(death_and_disconnecting_release_a_lock)
{
	pid_t holder = rig_spawn(hold_lock);
	tcopy_client *client = rig_connect();
	struct waiter waiter = { 0 };
	tcopy_lock *lock;

	rig_await_checkpoint();
	start(&waiter, wait_to_lock);
	rig_kill(holder);
	finish(&waiter, TCOPY_OK);
	tcopy_lock_release(waiter.lock);

	lock = lock_now(client, "m");
	tcopy_disconnect(client);
	tcopy_lock_release(lock_now(rig.client, "m"));
	tcopy_lock_release(lock);
}

static void load_unless_loaded(tcopy_client *client)
{
	tcopy_lock_options options = { .size = sizeof(options), .timeout_ms = TCOPY_FOREVER };
	tcopy_bundle *bundle = NULL;
	tcopy_lock *lock;

	ck_assert_ok(tcopy_lock_acquire(client, "m", &options, &lock));
	if (tcopy_open(client, "m", NULL, &bundle) == TCOPY_ERROR_NOT_FOUND)
		rig_publish(client, "m", rig_count_on(rig.device, MIB));
	tcopy_bundle_close(bundle);
	tcopy_lock_release(lock);
}

TEST(one_of_eight_workers_loads)
{
	tcopy_bundle *bundle;
	pid_t workers[8];

	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		workers[i] = rig_spawn(load_unless_loaded);
	for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
		rig_join(workers[i]);
	ck_assert_ok(tcopy_open(rig.client, "m", NULL, &bundle));
	ck_assert_uint_eq(tcopy_bundle_version(bundle), 1);
	tcopy_bundle_close(bundle);
}

HOST_TEST(a_connection_has_a_limit_on_locks)
{
	static tcopy_lock *locks[4096];
	tcopy_lock *lock;
	char name[16];

	for (size_t i = 0; i < ARRAY_SIZE(locks); i++) {
		snprintf(name, sizeof(name), "%zu", i);
		locks[i] = lock_now(rig.client, name);
	}
	ck_assert_refused(tcopy_lock_acquire(rig.client, "m", NULL, &lock), TCOPY_ERROR_LIMIT,
	                  "4096 for a connection");
	for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
		tcopy_lock_release(locks[i]);
	tcopy_lock_release(lock_now(rig.client, "m"));
}

HOST_TEST(a_time_below_for_ever_is_refused_and_does_not_hang)
{
	tcopy_open_options open = { .size = sizeof(open), .timeout_ms = -2 };
	tcopy_lock_options take = { .size = sizeof(take), .timeout_ms = -2 };
	tcopy_bundle *bundle;
	tcopy_fence *fence;
	tcopy_lock *lock;

	ck_assert_refused(tcopy_open(rig.client, "absent", &open, &bundle),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "-2 ms");
	ck_assert_refused(tcopy_lock_acquire(rig.client, "absent", &take, &lock),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "-2 ms");
	ck_assert_ok(tcopy_copy_async(rig.client, NULL, 0, NULL, &fence));
	ck_assert_refused(tcopy_fence_wait(fence, -2), TCOPY_ERROR_INVALID_ARGUMENT, "-2 ms");
	rig_finish(fence);
}
