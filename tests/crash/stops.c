/*
 * Stops the daemon before each call that changes the state folder. It is killed there, and its
 * supervisor starts another. Then the power is cut at that same point, and at each of the recovery.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "tests/crash/scene.h"

static size_t count_events(void)
{
	return scene.disk->journal.n_events;
}

static void kill_at_the_trap(void)
{
	scene_note_trap();
	kill(rig.daemon, SIGSTOP);
	kill(scene.daemon, SIGKILL);
	/* A killed thread runs no further, and no successor may be held. */
	scene.disk->trap = 0;
	kill(rig.daemon, SIGCONT);
	ck_assert_soon(kill(scene.daemon, 0) < 0);
	scene_clear_trap();
}

/* What a restarted daemon has settled on stays so, but for what is only written in place. */
static void check_recovery(const struct change *change, size_t n_events, bool is_acknowledged)
{
	struct holding before = is_acknowledged ? change->after : change->before;
	struct holding after = change->after;
	int found = scene_read();

	check(found == before.now || found == after.now);
	scene_await_tidiness();
	scene_cut_power();
	for (size_t n = n_events; n < count_events(); n++)
		scene_try_reboots(n, before.after_a_reboot, after.after_a_reboot);
	scene_try_reboots(count_events(), (found == before.now ? before : after).after_a_reboot,
	                  (found == after.now ? after : before).after_a_reboot);
}

/* Returns false if the change has no call of that number, and was stopped after its last. */
static bool stop_at(const struct change *change, int number)
{
	struct errand errand;
	bool has_sprung;
	size_t n_events;

	scene_prepare(change);
	scene_set_trap(CHANGING_CALLS, number, 0, false);
	errand_start(&errand, change->make);
	ck_assert_soon(scene.disk->has_sprung || (errand.is_done && scene_is_at_rest()));
	has_sprung = scene.disk->has_sprung;
	/* Others are served meanwhile, and a reply that was due has gone out by now. */
	check(rig_status("pid") == scene.daemon);
	n_events = count_events();
	kill_at_the_trap();

	errand_join(&errand);
	check(errand.status == TCOPY_OK ||
	      (errand.status == TCOPY_ERROR_DISCONNECTED && has_sprung));
	check_recovery(change, n_events, errand.status == TCOPY_OK);
	return has_sprung;
}

TEST_LOOP(a_change_that_is_stopped_leaves_the_old_or_the_new, N_CHANGES)
{
	int n_stops = 1;

	while (stop_at(&changes[_i], n_stops))
		n_stops++;
	printf("%s: %d stops, %d power cuts\n", changes[_i].title, n_stops, scene.n_reboots);
}

/* The second sync of the folder is the one after the rename. */
TEST(a_successor_that_cannot_sync_keeps_the_old_files)
{
	const struct change *change = &changes[REPLACEMENT];
	struct errand errand;

	scene_prepare(change);
	scene_set_trap(CALL(SYNC_FOLDER), 2, 0, false);
	errand_start(&errand, change->make);
	ck_assert_soon(scene.disk->has_sprung);
	kill(rig.daemon, SIGSTOP);
	kill(scene.daemon, SIGKILL);
	errand_join(&errand);
	scene_set_trap(CALL(SYNC_FOLDER), 1, EIO, true);
	kill(rig.daemon, SIGCONT);
	/* Its connections close one by one, and a call on one that is still open would fail. */
	ck_assert_soon(kill(scene.daemon, 0) < 0);
	ck_assert_int_eq(scene_read(), change->after.now);

	/* The disk's writer gets to this after any removal. */
	ck_assert_ok(evict_to("other", NULL));
	scene_cut_power();
	scene_try_reboots(count_events(), change->before.after_a_reboot,
	                  change->after.after_a_reboot);
}

static bool stop_a_leaving_daemon_at(int number)
{
	const struct change *change = &changes[WRITE_BACK];
	bool has_sprung;
	size_t n_events;

	scene_prepare(change);
	scene_set_trap(CHANGING_CALLS, number, 0, false);
	kill(rig.daemon, SIGHUP);
	ck_assert_soon(scene.disk->has_sprung || kill(scene.daemon, 0) < 0);
	n_events = count_events();
	/* Otherwise the trap is for its successor. */
	has_sprung = kill(scene.daemon, 0) == 0;
	if (has_sprung)
		kill_at_the_trap();
	scene_clear_trap();
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);
	check_recovery(change, n_events, !has_sprung);
	return has_sprung;
}

TEST(so_does_the_write_back_of_a_leaving_daemon)
{
	int n_stops = 1;

	while (stop_a_leaving_daemon_at(n_stops))
		n_stops++;
	printf("a leaving daemon: %d stops, %d power cuts\n", n_stops, scene.n_reboots);
}
