/* A forked child has references of its own, and neither process affects the other. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/service/rig.h"

static const float counted[] = { 0, 1, 2 };
static tcopy_tensor tensor;
static tcopy_mapping *mapping;
static tcopy_bundle *bundle;
static tcopy_fence *fence;
static tcopy_lock *lock;

static void map_counted(void)
{
	tensor = rig_count_on("cpu", 3);
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
}

/* Takes every range that is free at the start of a slab. */
static void overwrite_free_memory(void)
{
	for (int i = 0; i < 8; i++)
		rig_write(rig.client,
		          rig_create_on(rig.client, "cpu", TCOPY_FLOAT32, SHAPE(3), NULL),
		          (float[]){ 7, 7, 7 });
}

static void check_later(tcopy_client *client)
{
	tcopy_tensor published;

	rig_checkpoint();
	ck_assert_bytes(tcopy_mapping_data(mapping), counted, sizeof(counted));
	ck_assert_floats(rig_view(client, tensor, SHAPE(2), NULL, 1), 1, 2);
	ck_assert_ok(tcopy_bundle_find(bundle, NULL, &published));
	ck_assert_floats(published, 0, 1);
}

TEST(a_child_keeps_what_its_parent_lets_go_of)
{
	pid_t child;

	map_counted();
	rig_publish(rig.client, "a", rig_count_on(rig.device, 2));
	ck_assert_ok(tcopy_open(rig.client, "a", NULL, &bundle));
	child = rig_fork(check_later);

	tcopy_unmap(mapping);
	tcopy_bundle_close(bundle);
	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
	tcopy_disconnect(rig.client);
	rig.client = rig_connect();
	overwrite_free_memory();
	rig_await_checkpoint();
	ck_assert_soon(rig_client_row(child));
	rig_resume();
	rig_join(child);
}

static void let_go(tcopy_client *client)
{
	tcopy_lock_release(lock);
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_delete_all(client));
	rig_checkpoint();
}

TEST_LOOP(a_parent_keeps_what_its_child_lets_go_of, 2)
{
	tcopy_publish_options options = { .size = sizeof(options), .ephemeral = true };
	tcopy_lock *second;
	pid_t child;

	map_counted();
	ck_assert_ok(tcopy_lock_acquire(rig.client, "a", NULL, &lock));
	ck_assert_ok(tcopy_publish(rig.client, "a", NULL, 0, &options, NULL));
	child = rig_fork(let_go);
	rig_await_checkpoint();
	if (_i) {
		rig_kill(child);
	} else {
		rig_resume();
		rig_join(child);
	}

	ck_assert_soon(rig_status("clients") == 1);
	overwrite_free_memory();
	ck_assert_floats(tensor, 0, 1, 2);
	ck_assert_int_eq(rig_status("names"), 1);
	ck_assert_refused(tcopy_lock_acquire(rig.client, "a", NULL, &second), TCOPY_ERROR_TIMEOUT,
	                  "is held");
	tcopy_lock_release(lock);
	tcopy_unmap(mapping);
}

static void leave_an_orphan(tcopy_client *client)
{
	tcopy_pair pair;

	map_counted();
	rig_create(client, TCOPY_UINT8, SHAPE(100));
	/* Its reply finds the parent dead, with the clone still unread. */
	pair = (tcopy_pair){ .destination.tensor = tensor, .source.tensor = tensor };
	kill(rig.daemon, SIGSTOP);
	for (int i = 0; i < 100; i++)
		rig_copy_async(pair, NULL);
	if (fork() > 0)
		_exit(EXIT_SUCCESS);

	rig_checkpoint();
	ck_assert_floats(tensor, 0, 1, 2);
	ck_assert_ok(tcopy_delete_all(client));
	rig_checkpoint();
	_exit(EXIT_SUCCESS);
}

HOST_TEST(a_child_outlives_a_parent_that_exits_at_once)
{
	rig_join(rig_spawn(leave_an_orphan));
	kill(rig.daemon, SIGCONT);
	rig_await_checkpoint();
	ck_assert_soon(rig_status("clients") == 2 && rig_bytes_used() == 112);
	overwrite_free_memory();
	ck_assert_ok(tcopy_delete_all(rig.client));
	rig_resume();
	rig_await_checkpoint();
	ck_assert_int_eq(rig_bytes_used(), sizeof(counted));
	rig_resume();
}

static void close_all_and_write(tcopy_client *client UNUSED)
{
	closefrom(3);
	raise(SIGSTOP);
	memset(tcopy_mapping_data(mapping), 0xff, sizeof(counted));
	_exit(EXIT_SUCCESS);
}

HOST_TEST(a_childs_ranges_are_reused_once_it_is_dead_and_not_before)
{
	tcopy_tensor neighbour = rig_count_on("cpu", 1);
	pid_t child;

	rig_need_pidfd();
	map_counted();
	child = rig_fork(close_all_and_write);
	ck_assert_int_eq(waitpid(child, NULL, WUNTRACED), child);
	ck_assert_soon(rig_status("clients") == 1);
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	tensor = rig_count_on("cpu", 3);
	kill(child, SIGCONT);
	rig_join(child);
	ck_assert_floats(tensor, 0, 1, 2);

	/* This fills the second slab, so the last must go in the first. */
	rig_create_tiny(2 * MIB - 256);
	ck_assert_int_eq(rig_device_status("cpu", "segments"), 2);
	rig_create_tiny(MIB);
	ck_assert_int_eq(rig_device_status("cpu", "segments"), 2);
	ck_assert_floats(neighbour, 0);
}

static void read_without_handles(tcopy_client *client)
{
	tcopy_tensor another;

	rig_checkpoint();
	ck_assert_bytes(tcopy_mapping_data(mapping), counted, sizeof(counted));
	ck_assert_refused(tcopy_slice(client, tensor, 0, 0, 1, 1, &another), TCOPY_ERROR_NOT_FOUND,
	                  "another connection");
	ck_assert_floats(rig_count_on("cpu", 2), 0, 1);
}

HOST_TEST(a_fork_with_no_descriptor_free_leaves_the_childs_memory_intact)
{
	struct rlimit limit;
	pid_t child;
	int last;

	rig_restart(ARGUMENTS("--log-level", "error"));
	map_counted();
	getrlimit(RLIMIT_NOFILE, &limit);
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 32, limit.rlim_max }), 0);
	for (int fd = 0; fd >= 0; fd = open("/dev/null", O_RDONLY))
		last = fd;
	/* For the rig's own channel. */
	close(last);
	close(last - 1);
	child = rig_fork(read_without_handles);
	setrlimit(RLIMIT_NOFILE, &limit);

	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	overwrite_free_memory();
	rig_await_checkpoint();
	rig_resume();
	rig_join(child);
}

static void wait_for_the_parents_fence(tcopy_client *client UNUSED)
{
	ck_assert_refused(tcopy_fence_wait(fence, TCOPY_FOREVER), TCOPY_ERROR_UNSUPPORTED,
	                  "before fork");
	tcopy_fence_free(fence);
}

HOST_TEST(a_fence_stays_the_parents)
{
	tcopy_tensor source = rig_count_on("cpu", 3);

	tensor = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(3));
	kill(rig.daemon, SIGSTOP);
	fence = rig_copy_async(
		(tcopy_pair){ .destination.tensor = tensor, .source.tensor = source }, NULL);
	rig_join(rig_fork(wait_for_the_parents_fence));
	kill(rig.daemon, SIGCONT);
	rig_finish(fence);
	ck_assert_floats(tensor, 0, 1, 2);
}

/* Large enough for the pool of threads. */
static bool round_trip(tcopy_client *client, int32_t value)
{
	static const int64_t count = MIB;
	tcopy_array array = rig_array(&value, TCOPY_INT32, 0, NULL);
	tcopy_pair pair = { .source.array = &array };
	tcopy_mapping *mapped = NULL;
	tcopy_fence *done = NULL;
	bool is_right = tcopy_create(client, TCOPY_INT32, 1, &count, NULL,
	                             &pair.destination.tensor) == TCOPY_OK &&
	                tcopy_copy_async(client, &pair, 1, NULL, &done) == TCOPY_OK &&
	                tcopy_fence_wait(done, TCOPY_FOREVER) == TCOPY_OK &&
	                tcopy_map(client, pair.destination.tensor, &mapped) == TCOPY_OK &&
	                ((int32_t *)tcopy_mapping_data(mapped))[count - 1] == value;

	tcopy_fence_free(done);
	tcopy_unmap(mapped);
	return is_right && tcopy_delete(client, pair.destination.tensor) == TCOPY_OK;
}

static atomic_bool stopping;

static void *keep_busy(void *failures)
{
	for (int32_t value = 0; !stopping; value++)
		*(atomic_int *)failures += !round_trip(rig.client, value);
	return NULL;
}

static void work_in_the_child(tcopy_client *client)
{
	ck_assert(round_trip(client, -1));
}

/* ASan's own allocator cannot be forked while another thread is in it. */
#ifdef __SANITIZE_ADDRESS__
#define MALLOC_SURVIVES_FORK false
#else
#define MALLOC_SURVIVES_FORK true
#endif

TEST_LOOP(a_fork_among_busy_threads_leaves_both_sides_working,
          !rig_has_gpu() && MALLOC_SURVIVES_FORK)
{
	atomic_int failures = 0;
	pthread_t threads[3];

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, keep_busy, &failures), 0);
	for (int i = 0; i < 50; i++)
		rig_join(rig_fork(work_in_the_child));
	stopping = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(failures, 0);
}

static void map_on_the_gpu(tcopy_client *client)
{
	rig_check_mapped(client, tensor, counted, sizeof(counted));
}

static void be_refused_the_gpu(tcopy_client *client)
{
	tcopy_mapping *another;

	ck_assert_refused(tcopy_map(client, tensor, &another), TCOPY_ERROR_UNSUPPORTED, "fork");
	tcopy_unmap(mapping);
	ck_assert_floats(tensor, 0, 1, 2);
}

GPU_TEST(a_child_maps_gpu_tensors_unless_its_parent_had_started_cuda)
{
	tcopy_tensor large = rig_create(rig.client, TCOPY_UINT8, SHAPE(9 * MIB));

	tensor = rig_count_on(rig.device, 3);
	rig_join(rig_fork(map_on_the_gpu));

	/* One import is in use at the fork, and one idle. */
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	rig_check_mapped(rig.client, large, "", 1);
	rig_join(rig_fork(be_refused_the_gpu));
	map_on_the_gpu(rig.client);
	tcopy_unmap(mapping);
}
