/* Fails each call to the state folder in turn: that one alone, or it and all that follow. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "tests/crash/scene.h"

static void restart(void)
{
	kill(rig.daemon, SIGHUP);
	ck_assert_soon(kill(scene.daemon, 0) < 0);
	scene.daemon = (pid_t)rig_status("pid");
}

static int64_t version_of_a(void)
{
	return name_row("a") ? name_number("a", "version") : 0;
}

/* An old file that cannot be read is written again, and one that cannot be removed is left. */
static bool can_be_borne(const struct event *call)
{
	return (CALL(UNLINK) | READING_CALLS) >> call->call & 1 && strstr(call->name, ".data");
}

/* Returns false if the change has no call of that number. */
static bool fail_at(const struct change *change, int number, int failure, bool lasts)
{
	struct holding expected;
	struct errand errand;
	int64_t version;

	scene_prepare(change);
	version = version_of_a();
	scene_set_trap(ALL_CALLS, number, failure, lasts);
	errand_start(&errand, change->make);
	errand_join(&errand);
	ck_assert_soon(scene.disk->has_sprung || state_is_tidy());
	scene_clear_trap();
	scene_note_trap();
	if (!scene.disk->has_sprung) {
		check(errand.status == TCOPY_OK);
		return false;
	}

	if (errand.status == TCOPY_OK) {
		check(can_be_borne(&scene.disk->first_caught));
	} else {
		check(strstr(errand.message, strerror(failure)));
		check(strstr(errand.message, "'a'") && strstr(errand.message, DISK_FOLDER));
		check(version_of_a() == version);
	}
	expected = errand.status == TCOPY_OK ? change->after : change->before;
	check(scene_read() == expected.now);
	check(rig_status("pid") == scene.daemon);

	/* A disk that has failed for a while may have kept the change, until the daemon can mend
	 * it. */
	if (lasts || scene.disk->first_caught.call == CALL_UNLINK) {
		restart();
		check(scene_read() == expected.now);
		expected.after_a_reboot = expected.after_a_reboot ? expected.now : ABSENT;
	}
	scene_await_tidiness();
	scene_cut_power();
	scene_try_reboots(scene.disk->journal.n_events, expected.after_a_reboot,
	                  expected.after_a_reboot);
	return true;
}

TEST_LOOP(a_change_that_fails_leaves_the_name_as_it_was, N_CHANGES)
{
	int number = 1;

	while (fail_at(&changes[_i], number, ENOSPC, false) &&
	       fail_at(&changes[_i], number, EIO, true))
		number++;
	printf("%s: %d calls failed, %d power cuts\n", changes[_i].title, number - 1,
	       scene.n_reboots);
}

/* The disk fails from the last sync on, so the name's file can be neither kept nor taken back. */
TEST(a_failed_publish_does_not_outrank_a_later_one)
{
	int number = 0;

	do {
		scene_prepare(&changes[FIRST_PUBLISH]);
		scene_set_trap(CHANGING_CALLS, ++number, EIO, true);
		check(scene_publish(rig.client, 111, true) != TCOPY_OK);
	} while (count_files(".name") == 0);
	ck_assert_contains(tcopy_last_error(), "a restart may yet bring the change");
	scene_clear_trap();

	ck_assert_ok(scene_publish(rig.client, 222, false));
	rig_crash();
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);
	ck_assert_int_eq(scene_read(), 222);
	scene_await_tidiness();
}

/* The kernel tells of a failed write only once, and so the sync at the end would succeed. */
TEST(a_failure_that_a_flush_hears_of_fails_the_publish)
{
	scene_begin(NULL);
	scene_set_trap(CALL(FLUSH), 1, EIO, false);
	ck_assert_refused(model_try(rig.client, (struct model){ "a", .persistent = true }),
	                  TCOPY_ERROR_SYSTEM, strerror(EIO));
	ck_assert_str_eq(tier_of("a"), "gone");
	scene_await_tidiness();
}

TEST(a_request_that_needs_a_failing_spill_fails_and_the_next_succeeds)
{
	scene_begin(ARGUMENTS(STATE, "--memory-limit", "cpu=28M"));
	model_publish("a", 1, .evict = TCOPY_EVICT_SPILL);
	scene_set_trap(CALL(WRITE), 9, ENOSPC, true);
	ck_assert_refused(model_try(rig.client, (struct model){ "b", .seed = 2 }),
	                  TCOPY_ERROR_OUT_OF_MEMORY, strerror(ENOSPC));
	ck_assert_str_eq(tier_of("a"), "cpu");
	scene_await_tidiness();

	scene_clear_trap();
	model_publish("b", 2, .evict = TCOPY_EVICT_SPILL);
	model_check(rig.client, "a", 1);
}

/* At a start: the file is not taken for garbage, and the next start reads it. */
TEST(a_name_that_cannot_be_read_once_is_not_lost)
{
	bool has_sprung = true;

	for (int number = 1; has_sprung; number++) {
		scene_prepare(&changes[WRITE_BACK]);
		kill_all_and_forget();
		/* Without a listing the daemon cannot start. */
		scene_set_trap(CALL(READ) | CALL(SYNC_FOLDER), number, EIO, false);
		rig_restart(ARGUMENTS(STATE));
		scene_clear_trap();
		scene_note_trap();
		has_sprung = scene.disk->has_sprung;
		rig_restart(ARGUMENTS(STATE));
		check(scene_read() == changes[WRITE_BACK].before.after_a_reboot);
	}
}
