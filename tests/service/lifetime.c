/* Memory comes back when it should, and not before. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/rig.h"

static void hold_64_mib(tcopy_client *client)
{
	tcopy_tensor tensor = rig_create(client, TCOPY_FLOAT32, SHAPE(4096, 4096));
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, rig_view(client, tensor, SHAPE(64), NULL, 5), &mapping));
	rig_checkpoint();
}

static void hold_64_mib_and_keep_asking(tcopy_client *client)
{
	tcopy_tensor tensor = rig_create(client, TCOPY_FLOAT32, SHAPE(2048, 8192));
	tcopy_tensor view = rig_view(client, tensor, SHAPE(1024, 2048), LIST(1, 8192), 0);

	rig_resume();
	for (;;) {
		tcopy_tensor copy = rig_create(client, TCOPY_FLOAT16, SHAPE(1024, 2048));

		ck_assert_ok(tcopy_copy(client, copy, view, NULL));
		ck_assert_ok(tcopy_delete(client, copy));
	}
}

TEST(killed_clients_give_back_memory_and_descriptors_also_in_mid_request)
{
	tcopy_client *first = rig_connect();
	tcopy_tensor tensor = rig_create(first, TCOPY_FLOAT16, SHAPE(MIB));
	int n_descriptors;

	/* A driver opens some descriptors at first use, and keeps them. */
	ck_assert_ok(tcopy_copy(first, tensor, rig_create(first, TCOPY_FLOAT32, SHAPE(MIB)), NULL));
	tcopy_disconnect(first);
	ck_assert_soon(rig_bytes_reserved() == 0);
	n_descriptors = rig_count_descriptors(rig.daemon);

	for (int round = 0; round < 6; round++) {
		pid_t holder = rig_spawn(round == 0 ? hold_64_mib : hold_64_mib_and_keep_asking);

		rig_await_checkpoint();
		ck_assert_int_ge(rig_bytes_used(), 64 * MIB);
		if (round > 0)
			ck_assert_soon(rig_bytes_used() > 64 * MIB);
		rig_kill(holder);
		ck_assert_soon(rig_bytes_used() == 0 && rig_status("tensors") == 0);
	}
	ck_assert_soon(rig_bytes_reserved() == 0);
	ck_assert_soon(rig_count_descriptors(rig.daemon) == n_descriptors);
}

static int count_segment_mappings(pid_t pid)
{
	return rig_count_mappings(pid, "memfd:") + rig_count_mappings(pid, "SYSV");
}

TEST(creating_and_deleting_in_a_loop_stays_flat_and_then_drains)
{
	int64_t n_reserved = 0;
	int n_ours = 0;
	int n_daemons = 0;

	for (int round = 0; round < 200; round++) {
		tcopy_array value = { .size = sizeof(value), .data = &round, .dtype = TCOPY_INT32 };
		tcopy_tensor tensor = rig_create(rig.client, TCOPY_INT32, SHAPE(4 * MIB));

		ck_assert_ok(tcopy_write(rig.client, tensor, &value, NULL));
		rig_check_mapped(rig.client, tensor, (int[]){ round, round }, 8);
		ck_assert_ok(tcopy_delete(rig.client, tensor));
		if (round == 0) {
			n_reserved = rig_bytes_reserved();
			n_ours = count_segment_mappings(getpid());
			n_daemons = count_segment_mappings(rig.daemon);
		}
	}
	ck_assert_int_eq(n_reserved, 16 * MIB);
	ck_assert_int_le(rig_bytes_reserved(), n_reserved);
	ck_assert_int_le(count_segment_mappings(getpid()), n_ours);
	ck_assert_int_le(count_segment_mappings(rig.daemon), n_daemons);

	ck_assert_soon(rig_bytes_reserved() == 0 &&
	               rig_count_mappings(getpid(), "memfd:tcopy") == 0);
}

TEST(one_call_deletes_all_of_a_clients_tensors_and_nobody_elses)
{
	tcopy_client *other = rig_connect();
	tcopy_tensor theirs = rig_create(other, TCOPY_UINT8, SHAPE(10));
	tcopy_tensor mine = rig_create(rig.client, TCOPY_UINT8, SHAPE(100));
	tcopy_bundle *bundle;

	rig_publish(rig.client, "old", mine);
	ck_assert_ok(tcopy_open(rig.client, "old", NULL, &bundle));
	ck_assert_ok(tcopy_unpublish(rig.client, "old"));
	rig_publish(rig.client, "kept", rig_create(rig.client, TCOPY_UINT8, SHAPE(1000)));
	rig_view(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(20 * MIB)), SHAPE(1), NULL,
	         0);

	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_int_eq(rig_bytes_used(), 1010);
	ck_assert_refused(tcopy_delete(rig.client, mine), TCOPY_ERROR_NOT_FOUND, "deleted");
	rig_write(other, theirs, "0123456789");
	ck_assert_int_eq(rig_describe(other, rig_open(other, "kept", false)).storage_bytes, 1000);
	tcopy_bundle_close(bundle);
	tcopy_disconnect(other);
}

TEST(a_delete_reaches_the_daemon_with_no_request_after_it)
{
	tcopy_client *idle = rig_connect();
	tcopy_tensor tensor = rig_create(idle, TCOPY_UINT8, SHAPE(10));

	ck_assert_int_eq(rig_bytes_used(), 10);
	ck_assert_ok(tcopy_delete(idle, tensor));
	ck_assert_soon(rig_bytes_used() == 0);
	tcopy_disconnect(idle);
}

TEST(a_view_keeps_the_storage_and_the_refcount_says_so)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(4));
	tcopy_tensor view = rig_view(rig.client, tensor, SHAPE(2), NULL, 2);
	uint64_t refcount;

	rig_write(rig.client, tensor, "abcd");
	rig_publish(rig.client, "a", view);
	ck_assert_ok(tcopy_refcount(rig.client, view, &refcount));
	ck_assert_uint_eq(refcount, 3);

	ck_assert_ok(tcopy_delete(rig.client, tensor));
	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
	ck_assert_ok(tcopy_refcount(rig.client, view, &refcount));
	ck_assert_uint_eq(refcount, 1);
	rig_check_mapped(rig.client, view, "cd", 2);
	ck_assert_ok(tcopy_delete(rig.client, view));
	ck_assert_int_eq(rig_bytes_used(), 0);
}

TEST_LOOP(reused_memory_is_zero_again, 3)
{
	int64_t n_bytes = (int64_t[]){ 100, MIB, 9 * MIB }[_i];
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, 1, &n_bytes);
	char *bytes = memset(malloc(n_bytes), 0xff, n_bytes);

	rig_write(rig.client, tensor, bytes);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	tensor = rig_create(rig.client, TCOPY_UINT8, 1, &n_bytes);
	ck_assert_int_eq(rig_device_status(rig.device_name, "segments"), 1);
	rig_read(rig.client, tensor, bytes);
	ck_assert(bytes[0] == 0 && memcmp(bytes, bytes + 1, n_bytes - 1) == 0);
	free(bytes);
}

TEST(freed_ranges_of_a_slab_are_joined_and_used_again)
{
	/* On a GPU, only up to 256 KiB is in their class of size. */
	int64_t n_joined = rig.on_gpu ? 64 : 510;
	tcopy_tensor tensors[512];

	for (size_t i = 0; i < 512; i++)
		tensors[i] = rig_create(rig.client, TCOPY_UINT8, SHAPE(4096));
	for (int64_t step = 0; step < n_joined; step++)
		ck_assert_ok(tcopy_delete(rig.client, tensors[1 + step * 7 % n_joined]));

	rig_create(rig.client, TCOPY_UINT8, SHAPE(n_joined * 4096));
	ck_assert_int_eq(rig_bytes_reserved(), 2 * MIB);
}

static void hang_up_and_go_on_writing(tcopy_client *client)
{
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, rig_create(client, TCOPY_UINT8, SHAPE(4)), &mapping));

	/* Its own connection is its newest to the daemon. */
	for (int fd = 255; fd > 2; fd--) {
		struct ucred peer;

		if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) ==
		            0 &&
		    peer.pid == rig.daemon) {
			shutdown(fd, SHUT_RDWR);
			break;
		}
	}
	rig_checkpoint();
	rig_poke(tcopy_mapping_data(mapping), "evil", 4);
	rig_checkpoint();
}

TEST(a_slab_is_not_reused_until_a_client_that_hung_up_is_dead)
{
	tcopy_tensor tensor;
	int n_descriptors;
	pid_t zombie;

	rig_need_pidfd();
	rig_create(rig.client, TCOPY_UINT8, SHAPE(4));
	zombie = rig_spawn(hang_up_and_go_on_writing);
	rig_await_checkpoint();
	ck_assert_soon(rig_bytes_used() == 4);

	tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(4));
	rig_write(rig.client, tensor, "good");
	rig_resume();
	rig_await_checkpoint();
	rig_check_mapped(rig.client, tensor, "good", 4);
	ck_assert_int_eq(rig_bytes_reserved(), 4 * MIB);

	/* Once it is dead, the two slabs have room for these; but its kernels may yet write. */
	n_descriptors = rig_count_descriptors(rig.daemon);
	rig_kill(zombie);
	ck_assert_soon(rig_count_descriptors(rig.daemon) < n_descriptors);
	rig_create_tiny(3 * MIB);
	ck_assert_int_eq(rig_bytes_reserved(), rig.on_gpu ? 6 * MIB : 4 * MIB);
}

static void restart_with_limit(const char *size)
{
	char limit[64];

	snprintf(limit, sizeof(limit), "%s=%s", rig.device_name, size);
	rig_restart(ARGUMENTS("--memory-limit", limit));
}

TEST(a_full_device_names_the_sizes_and_serves_what_fits)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;

	restart_with_limit("64M");
	rig_create(rig.client, TCOPY_UINT8, SHAPE(40 * MIB));
	ck_assert_refused(tcopy_create(rig.client, TCOPY_FLOAT32, SHAPE(8, MIB), &options, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY,
	                  "needs 32.0 MiB, but only 24.0 MiB of the 64.0 MiB limit is free");
	ck_assert_contains(tcopy_last_error(), "cannot create float32[8,1048576] on ");
	ck_assert_contains(tcopy_last_error(), rig.device_name);
	ck_assert_int_eq(rig_bytes_reserved(), 40 * MIB);
	rig_create(rig.client, TCOPY_UINT8, SHAPE(24 * MIB));
}

TEST(caches_on_both_sides_are_given_up_before_memory_is_refused)
{
	tcopy_client *other;
	tcopy_tensor tensor;

	restart_with_limit("64M");
	other = rig_connect();
	tensor = rig_create(other, TCOPY_UINT8, SHAPE(20 * MIB));
	rig_check_mapped(other, tensor, "", 1);
	ck_assert_ok(tcopy_delete_all(other));

	rig_create(rig.client, TCOPY_UINT8, SHAPE(64 * MIB));
	tcopy_disconnect(other);
}

static void keep_a_lease(tcopy_client *client)
{
	rig_check_mapped(client, rig_create(client, TCOPY_UINT8, SHAPE(1)), "", 1);
	ck_assert_ok(tcopy_delete_all(client));
	raise(SIGSTOP);
}

/* On the host it costs nothing: see memory.c. */
GPU_TEST(a_stopped_clients_lease_costs_only_its_own_segment)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;
	pid_t stopped;

	restart_with_limit("64M");
	stopped = rig_spawn(keep_a_lease);
	ck_assert_int_eq(waitpid(stopped, NULL, WUNTRACED), stopped);
	ck_assert_ok(
		tcopy_delete(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(20 * MIB))));
	rig_create(rig.client, TCOPY_UINT8, SHAPE(62 * MIB));

	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "only 0 B");
	rig_kill(stopped);
	ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor));
}

static void queue_copies_and_die(tcopy_client *client)
{
	tcopy_pair pair = { .destination.tensor = rig_create(client, TCOPY_UINT8, SHAPE(16 * MIB)),
		            .source.tensor = rig_create(client, TCOPY_UINT8, SHAPE(1)) };
	tcopy_pair last[] = {
		pair, { .destination.tensor = rig_open(client, "a", true), .source = pair.source }
	};
	tcopy_fence *fence;

	/* The daemon reads none of them until this process is dead. */
	rig_checkpoint();
	for (int i = 0; i < 20; i++)
		ck_assert_ok(tcopy_copy_async(client, &pair, 1, NULL, &fence));
	ck_assert_ok(tcopy_copy_async(client, last, 2, NULL, &fence));
	_exit(EXIT_SUCCESS);
}

HOST_TEST(a_dead_clients_queued_copies_are_dropped)
{
	pid_t child;

	rig_publish(rig.client, "a", rig_count_on("cpu", 2));
	child = rig_spawn(queue_copies_and_die);
	rig_await_checkpoint();
	kill(rig.daemon, SIGSTOP);
	rig_resume();
	rig_join(child);
	kill(rig.daemon, SIGCONT);
	ck_assert_soon(rig_bytes_used() == 8);
	ck_assert_floats(rig_open(rig.client, "a", false), 0, 1);
}
