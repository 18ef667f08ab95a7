/* Names that are there after a reboot. tests/crash stops the daemon at every step of that. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/service/tiers/support.h"

#define SUPERVISED "--supervise", STATE

static void check_weights(const char *name, const int64_t seeds[N_WEIGHTS])
{
	tcopy_bundle *bundle = open_name(rig.client, name, false);

	for (int i = 0; i < N_WEIGHTS; i++)
		weight_check(rig.client, bundle, i, (uint64_t)seeds[i]);
	tcopy_bundle_close(bundle);
}

TEST(only_persistent_names_are_there_after_a_reboot)
{
	rig_restart(ARGUMENTS(SUPERVISED));
	model_publish("a", 0, .persistent = true);
	model_publish("a", 1, .evict = TCOPY_EVICT_CACHE, .persistent = true);
	model_publish("spilled", 2);
	ck_assert_ok(evict_to("spilled", NULL));
	model_publish("replaced", 3, .persistent = true);
	model_publish("replaced", 4);
	model_publish("deleted", 5, .persistent = true);
	ck_assert_ok(tcopy_unpublish(rig.client, "deleted"));
	reboot(ARGUMENTS(SUPERVISED));

	ck_assert_int_eq(rig_status("names"), 1);
	ck_assert_int_eq(rig_status("storages"), 0);
	ck_assert_str_eq(tier_of("a"), "disk");
	ck_assert_int_eq(name_number("a", "version"), 2);
	ck_assert_int_eq(name_number("a", "tensors"), N_WEIGHTS);
	ck_assert_int_eq(name_number("a", "bytes"), N_WEIGHTS * WEIGHT_BYTES);
	ck_assert(name_number("a", "persistent"));
	model_check(rig.client, "a", 1);
	ck_assert_soon(count_files(".data") == 1);
	ck_assert_int_eq(count_files(".name"), 1);
}

HOST_TEST(a_persistent_cache_goes_to_disk_and_is_not_deleted)
{
	rig_restart(ARGUMENTS(STATE, "--memory-limit", "cpu=28M"));
	model_publish("a", 1, .evict = TCOPY_EVICT_CACHE, .persistent = true);
	model_publish("b", 2, .evict = TCOPY_EVICT_CACHE, .persistent = true);
	model_check(rig.client, "a", 1);
	model_check(rig.client, "b", 2);
	ck_assert_int_lt(metric("tcopy_disk_written_bytes_total"), 2 * MODEL_BYTES);
}

HOST_TEST(versions_rise_through_a_reboot_and_count_on_after_a_stop)
{
	rig_restart(ARGUMENTS(STATE));
	model_publish("a", 1, .persistent = true);
	for (int i = 0; i < 3; i++)
		model_publish("b", 1);
	rig_restart(NULL);
	shell_ok("rm \"$TCOPY_SOCKET.version\"");
	reboot(ARGUMENTS(STATE));
	model_publish("b", 1);
	ck_assert_int_eq(name_number("b", "version"), 4);

	reboot(ARGUMENTS(STATE));
	model_publish("a", 1, .persistent = true);
	model_publish("b", 1);
	ck_assert_int_eq(name_number("a", "version"), 2);
	ck_assert_int_gt(name_number("b", "version"), 4);
}

TEST(an_update_writes_what_changed_and_the_files_stay_small)
{
	int64_t seeds[N_WEIGHTS] = { 1, 1, 1, 1 };
	int64_t n_written;

	rig_restart(ARGUMENTS(STATE));
	model_publish("a", 1, .persistent = true);
	n_written = metric("tcopy_disk_written_bytes_total");
	weight_update("a", 0, (uint64_t)(seeds[0] = 2));
	ck_assert_int_lt(metric("tcopy_disk_written_bytes_total"),
	                 n_written + WEIGHT_BYTES + 4 * KIB);

	for (int i = 3; i < 12; i++) {
		weight_update("a", i % 3, (uint64_t)(seeds[i % 3] = i));
		ck_assert_int_le(name_number("a", "disk_bytes"), 2 * MODEL_BYTES);
	}
	reboot(ARGUMENTS(STATE));
	check_weights("a", seeds);
}

HOST_TEST(many_small_updates_take_few_files)
{
	tcopy_array array;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	char key[16];

	rig_restart(ARGUMENTS(STATE));
	model_publish("a", 1, .persistent = true);
	array = rig_array(weight_array(0, 9)->data, TCOPY_UINT8, SHAPE(64 * KIB));
	for (int i = 0; i < 150; i++) {
		snprintf(key, sizeof(key), "%d", i);
		*(uint8_t *)array.data = (uint8_t)i;
		ck_assert_ok(tcopy_update(rig.client, "a",
		                          &(tcopy_change){ key, { .array = &array } }, 1, NULL,
		                          NULL));
	}
	reboot(ARGUMENTS(STATE));
	ck_assert_soon(count_files(".data") <= 64);
	model_check(rig.client, "a", 1);
	bundle = open_name(rig.client, "a", false);
	for (int i = 0; i < 150; i++) {
		snprintf(key, sizeof(key), "%d", i);
		ck_assert_ok(tcopy_bundle_find(bundle, key, &tensor));
		rig_check_mapped(rig.client, tensor, &(uint8_t){ (uint8_t)i }, 1);
	}
	tcopy_bundle_close(bundle);
}

/* 0: a stop. 1: a crash, and then a stop. 2: an eviction. 3: an update of another weight. */
TEST_LOOP(what_is_written_in_place_reaches_the_disk, 4)
{
	rig_restart(ARGUMENTS(SUPERVISED));
	model_publish("a", 1, .persistent = true);
	ck_assert_ok(evict_to("a", NULL));
	weight_write("a", 2, 7);
	if (_i == 1 && !rig_shares_by_ipc()) {
		rig_crash();
		ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);
	} else if (_i == 2) {
		ck_assert_ok(evict_to("a", NULL));
	} else if (_i == 3) {
		weight_update("a", 0, 1);
	}
	(_i < 2 ? rig_restart : reboot)(ARGUMENTS(STATE));
	check_weights("a", LIST(1, 1, 7, 1));
}

HOST_TEST(a_publisher_that_goes_on_writing_is_followed)
{
	tcopy_publish_options options = { .size = sizeof(options), .persistent = true };
	tcopy_entry entry = { "t", { 0 } };

	rig_restart(ARGUMENTS(STATE));
	entry.tensor = rig_count_on("cpu", 3);
	ck_assert_ok(tcopy_publish(rig.client, "a", &entry, 1, &options, NULL));
	rig_write(rig.client, entry.tensor, (float[]){ 4, 5, 6 });
	rig_restart(ARGUMENTS(STATE));
	ck_assert_floats(rig_open(rig.client, "a", false), 4, 5, 6);
}

HOST_TEST(a_restart_leaves_a_persistent_name_in_memory_and_mends_its_files)
{
	rig_restart(ARGUMENTS(SUPERVISED));
	model_publish("a", 1, .persistent = true);
	shell_ok("rm state/*.name state/*.data");
	rig_crash();
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);
	ck_assert_int_eq(metric("tcopy_disk_read_bytes_total"), 0);
	ck_assert_soon(count_files(".name") == 1);
	reboot(ARGUMENTS(STATE));
	model_check(rig.client, "a", 1);
}

static void publish_if_absent(tcopy_client *client)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .if_version = &(uint64_t){ 0 },
		                          .persistent = getpid() % 4 != 0 };
	tcopy_entry entry = { "t", rig_create(client, TCOPY_UINT8, SHAPE(4 * MIB)) };
	tcopy_status status = tcopy_publish(client, "a", &entry, 1, &options, NULL);

	ck_assert(status == TCOPY_OK || status == TCOPY_ERROR_CONFLICT);
}

HOST_TEST(of_racing_publishers_one_wins)
{
	pid_t children[8];

	rig_restart(ARGUMENTS(STATE));
	for (int i = 0; i < 8; i++)
		children[i] = rig_spawn(publish_if_absent);
	for (int i = 0; i < 8; i++)
		rig_join(children[i]);
	ck_assert_int_eq(name_number("a", "version"), 1);
	ck_assert_int_eq(count_files(".data"), name_number("a", "persistent"));
}

HOST_TEST(persistence_needs_a_folder_and_a_name_that_stays)
{
	tcopy_publish_options options = { .size = sizeof(options),
		                          .ephemeral = true,
		                          .persistent = true };

	ck_assert_refused(model_try(rig.client, (struct model){ "a", .persistent = true }),
	                  TCOPY_ERROR_UNSUPPORTED, "--state-dir");
	ck_assert_refused(tcopy_publish(rig.client, "a", NULL, 0, &options, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "both ephemeral and persistent");
	ck_assert_refused(model_try(rig.client, (struct model){ "a", .evict = 3 }),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "evict is 3");
	ck_assert_contains(shell("tcopyd --socket other --memory-limit disk=1G")->err,
	                   "needs --state-dir");
}

HOST_TEST(the_folder_is_private_and_for_one_daemon)
{
	const struct outcome *outcome;

	rig_restart(ARGUMENTS("--supervise", "--state-dir", "deep/er/state/"));
	model_publish("a", 1, .persistent = true);
	ck_assert_str_eq(shell_ok("find deep -printf '%%y%%m\\n' | sort -u"), "d700\nf600\n");

	/* The supervisor keeps it while it has no daemon. */
	kill(rig.daemon, SIGSTOP);
	kill((pid_t)rig_status("pid"), SIGKILL);
	outcome =
		shell("tcopyd --socket other --memory-limit cpu=8M --state-dir $PWD/deep/er/state");
	kill(rig.daemon, SIGCONT);
	ck_assert_int_ne(outcome->status, 0);
	ck_assert_contains(outcome->err, "another tcopyd is using it");
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);

	outcome = shell("mkdir -m 1777 open && tcopyd --socket other --memory-limit cpu=8M "
	                "--state-dir open");
	ck_assert_contains(outcome->err, "any user may write to it");
}

HOST_TEST(a_stop_saves_what_was_written_in_place_even_past_the_disks_limit)
{
	rig_restart(ARGUMENTS(STATE, "--memory-limit", "disk=26M"));
	model_publish("a", 1, .persistent = true);
	weight_write("a", 2, 7);
	rig_restart(ARGUMENTS(STATE, "--memory-limit", "disk=26M"));
	check_weights("a", LIST(1, 1, 7, 1));
}

HOST_TEST(a_tilde_that_the_shell_has_left_is_the_home_folder)
{
	setenv("HOME", rig.folder, 1);
	rig_restart(ARGUMENTS("--state-dir=~/work/state"));
	model_publish("a", 1, .persistent = true);
	ck_assert_int_eq(count_files(".name"), 1);
	ck_assert_contains(
		shell("tcopyd --socket other --memory-limit cpu=8M --state-dir=~bob/x")->err,
		"give its full path");
}
