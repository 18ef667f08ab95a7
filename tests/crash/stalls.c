/* The disk stands still. Whatever does not need it goes on, and what does can be given up. */
#include <signal.h>

#include "tests/crash/scene.h"

/* Of the reads or the writes of a model, which has 48 chunks. */
#define PART_WAY 12

static void hold(unsigned calls)
{
	scene_set_trap(calls, PART_WAY, 0, true);
}

static void await_stall(void)
{
	ck_assert_soon(scene.disk->has_sprung);
}

static tcopy_status evict_a(tcopy_client *client)
{
	return tcopy_evict(client, "a", NULL);
}

static tcopy_status open_a(tcopy_client *client)
{
	return try_open(client, "a");
}

static tcopy_status delete_a(tcopy_client *client)
{
	return tcopy_unpublish(client, "a");
}

static tcopy_status publish_a(tcopy_client *client)
{
	return model_try(client, (struct model){ "a", 2, .persistent = true });
}

static void stall_a_spill(struct errand *errand)
{
	model_publish("a", 1, .evict = TCOPY_EVICT_SPILL);
	hold(CALL(WRITE));
	errand_start(errand, evict_a);
	await_stall();
}

static void put_a_on_disk(void)
{
	model_publish("a", 1, .evict = TCOPY_EVICT_SPILL);
	ck_assert_ok(evict_to("a", NULL));
}

static void stall_a_fetch(struct errand *errand)
{
	put_a_on_disk();
	hold(CALL(READ));
	errand_start(errand, open_a);
	await_stall();
}

static void stall_a_publish(struct errand *errand)
{
	model_publish("a", 1, .persistent = true);
	hold(CALL(WRITE));
	errand_start(errand, publish_a);
	await_stall();
}

/* Only so many models are in memory, and nothing else is left. */
static void check_nothing_has_leaked(int64_t n_models)
{
	ck_assert_soon(rig_status("storages") == n_models * N_WEIGHTS);
	ck_assert_soon(rig_bytes_used() <= n_models * MODEL_BYTES);
	scene_await_tidiness();
	ck_assert_str_eq(shell_ok("ls -l /proc/%d/fd | sed -n '/[.]data/p'", scene.daemon), "");
	ck_assert_int_eq(rig_status("pid"), scene.daemon);
}

TEST_LOOP(other_names_are_served_meanwhile, 3)
{
	void (*const stalls[])(struct errand *) = { stall_a_spill, stall_a_fetch, stall_a_publish };
	struct errand errand;
	tcopy_client *newcomer;

	scene_begin(NULL);
	model_publish("persistent", 3, .persistent = true);
	model_publish("has files", 4);
	ck_assert_ok(evict_to("has files", NULL));
	ck_assert_ok(try_open(rig.client, "has files"));
	stalls[_i](&errand);
	scene.disk->trapped_calls = ALL_CALLS;

	newcomer = rig_connect();
	model_check(newcomer, "persistent", 3);
	ck_assert_ok(model_try(newcomer, (struct model){ "b", 5, .evict = TCOPY_EVICT_SPILL }));
	weight_update("b", 0, 5);
	model_check(newcomer, "b", 5);
	ck_assert_ok(tcopy_unpublish(newcomer, "b"));
	ck_assert_ok(tcopy_unpublish(newcomer, "has files"));
	ck_assert_int_gt(metric("tcopy_disk_written_bytes_total"), 0);
	tcopy_disconnect(newcomer);

	ck_assert(!errand.is_done);
	scene_clear_trap();
	ck_assert_ok(errand_join(&errand));
	model_check(rig.client, "a", _i == 2 ? 2 : 1);
	check_nothing_has_leaked(2);
}

TEST(a_name_is_fetched_while_writes_stand_still)
{
	struct errand errand;

	scene_begin(NULL);
	model_publish("b", 3);
	ck_assert_ok(evict_to("b", NULL));
	stall_a_spill(&errand);
	model_check(rig.client, "b", 3);
	scene_clear_trap();
	ck_assert_ok(errand_join(&errand));
}

static bool cancel_once_under_way(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	if (done_bytes == 0)
		return now_ms() < *(int64_t *)context;
	ck_assert_uint_eq(total_bytes, N_WEIGHTS * WEIGHT_BYTES);
	ck_assert_uint_lt(done_bytes, total_bytes);
	*(int64_t *)context = 0;
	return false;
}

TEST(an_open_tells_its_progress_and_can_be_cancelled_or_time_out)
{
	int64_t deadline_ms = now_ms() + 20000;
	tcopy_open_options cancelled = { .size = sizeof(cancelled),
		                         .progress = cancel_once_under_way,
		                         .context = &deadline_ms };
	tcopy_open_options timed = { .size = sizeof(timed), .timeout_ms = 50 };
	tcopy_bundle *bundle;

	scene_begin(ARGUMENTS(STATE, "--user-limit", "waits=2"));
	put_a_on_disk();
	hold(CALL(READ));
	ck_assert_int_eq(tcopy_open(rig.client, "a", &cancelled, &bundle), TCOPY_ERROR_CANCELLED);
	ck_assert_int_eq(deadline_ms, 0);
	for (int i = 0; i < 4; i++)
		ck_assert_refused(tcopy_open(rig.client, "a", &timed, &bundle), TCOPY_ERROR_TIMEOUT,
		                  "'a'");

	scene_clear_trap();
	ck_assert_soon(strcmp(tier_of("a"), "cpu") == 0);
	ck_assert_int_eq(name_number("a", "readers"), 0);
	model_check(rig.client, "a", 1);
	ck_assert_int_lt(metric("tcopy_disk_read_bytes_total"), MODEL_BYTES);
	ck_assert_ok(evict_to("a", NULL));
	check_nothing_has_leaked(0);
}

static void open_and_wait(tcopy_client *client)
{
	open_a(client);
}

TEST(a_fetch_outlives_its_killed_opener_and_serves_the_others)
{
	struct errand errand;
	pid_t opener;

	scene_begin(NULL);
	put_a_on_disk();
	hold(CALL(READ));
	opener = rig_spawn(open_and_wait);
	await_stall();
	errand_start(&errand, open_a);
	rig_kill(opener);
	ck_assert_soon(!rig_client_row(opener));
	scene_clear_trap();
	ck_assert_ok(errand_join(&errand));
	ck_assert_int_lt(metric("tcopy_disk_read_bytes_total"), MODEL_BYTES);
	check_nothing_has_leaked(1);
}

TEST(an_open_calls_a_spill_off_and_what_it_writes_is_kept)
{
	struct errand errand;

	scene_begin(NULL);
	stall_a_spill(&errand);
	model_check(rig.client, "a", 1);
	for (int i = 0; i < N_WEIGHTS; i++)
		weight_write("a", i, 2);
	scene_clear_trap();
	ck_assert_int_eq(errand_join(&errand), TCOPY_ERROR_CONFLICT);
	ck_assert_contains(errand.message, "it was opened meanwhile");
	ck_assert_str_eq(tier_of("a"), "cpu");
	check_nothing_has_leaked(1);

	ck_assert_ok(evict_to("a", NULL));
	model_check(rig.client, "a", 2);
}

TEST_LOOP(a_publish_or_a_delete_calls_a_spill_off, 2)
{
	struct errand errand;

	scene_begin(NULL);
	stall_a_spill(&errand);
	if (_i == 0) {
		ck_assert_ok(delete_a(rig.client));
	} else {
		model_publish("a", 2);
		model_check(rig.client, "a", 2);
	}
	scene_clear_trap();
	ck_assert_int_eq(errand_join(&errand), TCOPY_ERROR_CONFLICT);
	ck_assert_contains(errand.message, "replaced or deleted");
	ck_assert_str_eq(tier_of("a"), _i ? "cpu" : "gone");
	check_nothing_has_leaked(_i);
	ck_assert_int_eq(count_files(".data"), 0);
}

TEST_LOOP(a_publish_or_a_delete_answers_those_who_wait_for_a_fetch, 2)
{
	struct errand errand;

	scene_begin(NULL);
	stall_a_fetch(&errand);
	if (_i == 0)
		ck_assert_ok(delete_a(rig.client));
	else
		model_publish("a", 2);
	ck_assert_int_eq(errand_join(&errand), _i ? TCOPY_OK : TCOPY_ERROR_NOT_FOUND);
	scene_clear_trap();
	check_nothing_has_leaked(_i);
	ck_assert_int_eq(count_files(".data"), 0);
	if (_i == 1)
		model_check(rig.client, "a", 2);
}

TEST(a_delete_waits_for_a_persistent_publish_and_an_open_does_not)
{
	struct errand publisher, deleter;

	scene_begin(NULL);
	stall_a_publish(&publisher);
	errand_start(&deleter, delete_a);
	model_check(rig.client, "a", 1);
	ck_assert(!deleter.is_done);
	scene_clear_trap();
	ck_assert_ok(errand_join(&publisher));
	ck_assert_ok(errand_join(&deleter));
	ck_assert_str_eq(tier_of("a"), "gone");
	check_nothing_has_leaked(0);
}

static void publish_and_wait(tcopy_client *client)
{
	publish_a(client);
}

TEST(a_killed_publishers_save_is_called_off)
{
	pid_t publisher;

	scene_begin(NULL);
	model_publish("a", 1, .persistent = true);
	hold(CALL(WRITE));
	publisher = rig_spawn(publish_and_wait);
	await_stall();
	rig_kill(publisher);
	ck_assert_soon(rig_status("clients") == 1);
	scene_clear_trap();
	check_nothing_has_leaked(1);
	ck_assert_int_lt(metric("tcopy_disk_written_bytes_total"), MODEL_BYTES * 3 / 2);
	reboot(ARGUMENTS(STATE));
	model_check(rig.client, "a", 1);
}
