/* What one user may take, each at its edge, and that the others are served beyond it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/raw.h"
#include "tests/service/rig.h"

static tcopy_status try_to_create(tcopy_client *client, int64_t n_bytes)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;

	return tcopy_create(client, TCOPY_UINT8, 1, &n_bytes, &options, &tensor);
}

TEST(a_users_memory_is_counted_over_its_connections_and_its_caches_go_first)
{
	tcopy_client *other;
	char limit[32];

	snprintf(limit, sizeof(limit), "%s=32M", rig.device_name);
	rig_restart(ARGUMENTS("--user-limit", limit));
	other = rig_connect();
	rig_check_mapped(other, rig_create(other, TCOPY_UINT8, SHAPE(20 * MIB)), "", 1);
	ck_assert_refused(try_to_create(rig.client, 12 * MIB + 1), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "needs 14.0 MiB, but only 12.0 MiB of your 32.0 MiB limit is free");
	ck_assert_ok(try_to_create(rig.client, 12 * MIB));

	ck_assert_ok(tcopy_delete_all(other));
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_ok(try_to_create(rig.client, 32 * MIB));
	tcopy_disconnect(other);
}

ROOT_TEST(users_have_a_limit_each_and_share_the_devices)
{
	tcopy_client *first, *second;

	rig_admit_all_users();
	rig_restart(ARGUMENTS("--user-limit", "cpu=20M", "--memory-limit", "cpu=32M"));
	first = rig_connect_as(1001, NULL);
	second = rig_connect_as(1002, NULL);
	ck_assert_ok(try_to_create(first, 20 * MIB));
	ck_assert_refused(try_to_create(first, 1), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "0 B of your 20.0 MiB limit");
	ck_assert_ok(try_to_create(second, 12 * MIB));
	ck_assert_refused(try_to_create(second, 1), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "0 B of the 32.0 MiB limit");

	/* One user's cache is given up for another. */
	ck_assert_ok(tcopy_delete_all(first));
	ck_assert_ok(try_to_create(second, 8 * MIB));
	tcopy_disconnect(first);
	tcopy_disconnect(second);
}

ROOT_TEST(a_user_at_its_limit_on_connections_keeps_no_other_out)
{
	tcopy_client *last, *refused;

	rig_admit_all_users();
	rig_restart(ARGUMENTS("--user-limit", "connections=2", "--log-level", "error"));
	last = rig_connect();
	ck_assert_refused(
		tcopy_connect(NULL, &refused), TCOPY_ERROR_LIMIT,
		"uid 0 has reached the limit of 2 connections (--user-limit connections=)");
	tcopy_disconnect(rig_connect_as(1001, NULL));
	tcopy_disconnect(last);
	ck_assert_soon(rig_status("clients") == 1);
	tcopy_disconnect(rig_connect());
	ck_assert_soon(rig_status("clients") == 1);
}

HOST_TEST(handles_are_counted_over_a_users_connections)
{
	tcopy_tensor last, view;
	tcopy_client *other;

	rig_restart(ARGUMENTS("--user-limit", "handles=3"));
	other = rig_connect();
	rig_create(other, TCOPY_UINT8, SHAPE(1));
	rig_create(other, TCOPY_UINT8, SHAPE(1));
	last = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_refused(try_to_create(rig.client, 1), TCOPY_ERROR_LIMIT,
	                  "limit of 3 handles (--user-limit handles=)");
	ck_assert_refused(tcopy_reinterpret(rig.client, last, SHAPE(1), NULL, &view),
	                  TCOPY_ERROR_LIMIT, "limit of 3 handles");
	ck_assert_int_eq(rig_status("tensors"), 3);

	tcopy_disconnect(other);
	ck_assert_soon(rig_status("tensors") == 1);
	ck_assert_ok(try_to_create(rig.client, 1));
	ck_assert_ok(try_to_create(rig.client, 1));
}

/* Returns how many names fit. */
static int fill_with_names(void)
{
	static char value[1000];
	tcopy_metadatum metadatum = { "k", memset(value, 'x', sizeof(value) - 1) };
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = &metadatum,
		                          .n_metadata = 1 };
	tcopy_status status;
	char name[16];
	int count = -1;

	do {
		snprintf(name, sizeof(name), "%d", ++count);
		status = tcopy_publish(rig.client, name, NULL, 0, &options, NULL);
	} while (status == TCOPY_OK && count < 100);
	ck_assert_refused(status, TCOPY_ERROR_LIMIT, "(--user-limit bundles=)");
	ck_assert_int_eq(rig_status("names"), count);
	return count;
}

HOST_TEST(names_and_metadata_are_charged_and_refunded_in_full)
{
	int count;

	rig_restart(ARGUMENTS("--user-limit", "bundles=64K"));
	count = fill_with_names();
	/* A name takes 512 bytes, and its metadata counts for the bundle and for the name. */
	ck_assert_int_eq(count, 26);
	shell_ok("tcopyctl delete --all");
	ck_assert_int_eq(fill_with_names(), count);
}

HOST_TEST(a_token_past_the_limit_is_refused_until_one_is_revoked)
{
	char token[TCOPY_TOKEN_SIZE], other[TCOPY_TOKEN_SIZE];
	tcopy_tensor tensor;

	rig_restart(ARGUMENTS("--user-limit", "tokens=1"));
	tensor = rig_count_on("cpu", 1);
	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, token));
	ck_assert_refused(tcopy_share(rig.client, tensor, NULL, other), TCOPY_ERROR_LIMIT,
	                  "(--user-limit tokens=)");
	ck_assert_ok(tcopy_revoke(rig.client, token));
	ck_assert_ok(tcopy_share(rig.client, tensor, NULL, other));
	ck_assert_ok(tcopy_revoke(rig.client, other));
}

HOST_TEST(waits_and_locks_share_one_limit)
{
	tcopy_open_options waiting = { .size = sizeof(waiting), .timeout_ms = TCOPY_FOREVER };
	tcopy_lock *locks[3];
	tcopy_bundle *bundle;

	rig_restart(ARGUMENTS("--user-limit", "waits=2"));
	ck_assert_ok(tcopy_lock_acquire(rig.client, "a", NULL, &locks[0]));
	ck_assert_ok(tcopy_lock_acquire(rig.client, "b", NULL, &locks[1]));
	ck_assert_refused(tcopy_lock_acquire(rig.client, "c", NULL, &locks[2]), TCOPY_ERROR_LIMIT,
	                  "limit of 2 waits and locks (--user-limit waits=)");
	ck_assert_refused(tcopy_open(rig.client, "c", &waiting, &bundle), TCOPY_ERROR_LIMIT,
	                  "limit of 2 waits and locks");
	tcopy_lock_release(locks[1]);
	ck_assert_ok(tcopy_lock_acquire(rig.client, "c", NULL, &locks[2]));
	tcopy_lock_release(locks[0]);
	tcopy_lock_release(locks[2]);
}

HOST_TEST(a_limit_lowered_across_a_restart_drops_no_name_and_refuses_what_is_new)
{
	char path[8192];

	/*
	 * The supervisor runs the file that started it, so that is where new options can come
	 * from.
	 */
	shell_ok("mkdir bin && cp \"$(command -v tcopyd)\" bin");
	snprintf(path, sizeof(path), "%s/work/bin:%s", rig.folder, getenv("PATH"));
	setenv("PATH", path, 1);
	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	shell_ok("tcopyctl create a --shape 20971520 --dtype uint8 && mv bin/tcopyd bin/real && "
	         "printf '#!/bin/sh\\nexec bin/real \"$@\" --memory-limit cpu=16M --user-limit "
	         "cpu=10M --user-limit bundles=1\\n' >bin/tcopyd && chmod +x bin/tcopyd");
	rig_crash();

	ck_assert_int_eq(rig_device_status("cpu", "bytes_limit"), 16 * MIB);
	ck_assert_int_eq(rig_bytes_reserved(), 20 * MIB);
	ck_assert_contains(shell_ok("tcopyctl show a"), "20971520");
	ck_assert_refused(try_to_create(rig.client, 1), TCOPY_ERROR_OUT_OF_MEMORY, "only 0 B");
	ck_assert_refused(tcopy_publish(rig.client, "b", NULL, 0, NULL, NULL), TCOPY_ERROR_LIMIT,
	                  "(--user-limit bundles=)");
	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
	ck_assert_ok(try_to_create(rig.client, 10 * MIB));
}

/* The daemon would raise a soft limit, and inherits this one at its next start. */
static void limit_descriptors(rlim_t count)
{
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ count, count }), 0);
}

HOST_TEST(a_client_that_the_daemon_has_no_descriptor_for_is_told_so)
{
	tcopy_client *clients[64];
	tcopy_status status = TCOPY_OK;
	struct rlimit limit;
	size_t count = 0;

	rig_restart(ARGUMENTS("--log-level", "error"));
	ck_assert_int_eq(prlimit(rig.daemon, RLIMIT_NOFILE, NULL, &limit), 0);
	limit.rlim_cur = ARRAY_SIZE(clients);
	ck_assert_int_eq(prlimit(rig.daemon, RLIMIT_NOFILE, &limit, NULL), 0);
	while (count < ARRAY_SIZE(clients) &&
	       (status = tcopy_connect(NULL, &clients[count])) == TCOPY_OK)
		count++;
	ck_assert_refused(status, TCOPY_ERROR_LIMIT, "descriptor limit of 64");
	ck_assert_int_eq(rig_status("clients"), count + 1);

	while (count > 0)
		tcopy_disconnect(clients[--count]);
	ck_assert_soon(rig_status("clients") == 1);
	tcopy_disconnect(rig_connect());
}

/* It asks for many more descriptors than the kernel lets the daemon have in flight. */
static void never_read_descriptors(tcopy_client *client)
{
	tcopy_mapping *mapping;
	tcopy_status status;

	client = rig_become(1001, NULL);
	rig_publish(client, "a", rig_create(client, TCOPY_UINT8, SHAPE(1)));
	for (int i = 0; i < 20; i++) {
		raw_connect(true);
		raw_ask_for_memory("a", 100);
		ck_assert_int_ge(dup(raw.fd), 0);
	}
	status = tcopy_map(client, rig_open(client, "a", false), &mapping);
	ck_assert_refused(status, TCOPY_ERROR_LIMIT, "uid 1001 have left 32 descriptors unread");
	rig_checkpoint();
}

ROOT_TEST(a_user_who_never_reads_its_descriptors_blocks_no_other)
{
	tcopy_client *other;
	pid_t deaf;

	limit_descriptors(256);
	rig_admit_all_users();
	deaf = rig_spawn(never_read_descriptors);
	rig_await_checkpoint();
	other = rig_connect_as(1002, NULL);
	rig_check_mapped(other, rig_create(other, TCOPY_UINT8, SHAPE(1)), "", 1);
	tcopy_disconnect(other);

	rig_kill(deaf);
	ck_assert_soon(rig_status("clients") == 1);
	other = rig_connect_as(1001, NULL);
	rig_check_mapped(other, rig_open(other, "a", false), "", 1);
	tcopy_disconnect(other);
}

HOST_TEST(large_bundles_have_a_limit_of_their_own)
{
	static char text[20000];
	tcopy_publish_options options = { .size = sizeof(options),
		                          .metadata = &(tcopy_metadatum){ "text", text },
		                          .n_metadata = 1 };

	memset(text, 'x', sizeof(text) - 1);
	rig_restart(ARGUMENTS("--user-limit", "large-bundles=1"));
	ck_assert_ok(tcopy_publish(rig.client, "a", NULL, 0, &options, NULL));
	ck_assert_refused(tcopy_publish(rig.client, "b", NULL, 0, &options, NULL),
	                  TCOPY_ERROR_LIMIT, "(--user-limit large-bundles=)");
	ck_assert_ok(tcopy_publish(rig.client, "small", NULL, 0, NULL, NULL));
	ck_assert_ok(tcopy_unpublish(rig.client, "a"));
	ck_assert_ok(tcopy_publish(rig.client, "b", NULL, 0, &options, NULL));
}

HOST_TEST(one_user_cannot_take_all_of_the_daemons_mappings)
{
	tcopy_create_options options = { .size = sizeof(options), .mode = 0644 };
	tcopy_status status;
	tcopy_tensor tensor;
	int count = 0;

	while ((status = tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor)) ==
	       TCOPY_OK)
		count++;
	ck_assert_int_le(count, 16000);
	ck_assert_refused(status, TCOPY_ERROR_LIMIT,
	                  count == 16000 ? "with one put or load" : "open files");
}
