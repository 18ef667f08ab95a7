/* What may happen while a file is loaded or saved. The progress callback makes it happen. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/formats/support.h"

#define BIG_BYTES (24 * MIB)

struct watcher {
	pthread_t thread;
	uint64_t done_bytes, total_bytes;
	bool (*at_start)(void), (*at_end)(void); /* each gives the callback's result */
};

static bool watch(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct watcher *watcher = context;
	bool (**hook)(void) = done_bytes == total_bytes ? &watcher->at_end : &watcher->at_start;
	bool (*act)(void) = *hook;

	ck_assert(pthread_equal(watcher->thread, pthread_self()));
	ck_assert(done_bytes >= watcher->done_bytes && done_bytes <= total_bytes);
	watcher->done_bytes = done_bytes;
	watcher->total_bytes = total_bytes;
	if (total_bytes == 0 || !act)
		return true;
	*hook = NULL;
	return act();
}

static bool cancel(void)
{
	return false;
}

/* Publishes a small version 1 of "m", and makes a large file for the next. */
static void prepare(void)
{
	struct stat status;

	file_write("small.safetensors", PAIR, counting + 1, 8);
	ck_assert_ok(load("small.safetensors", "m", TCOPY_SAME_DTYPE));

	file_write("big", "{" ENTRY("big", "F32", "6291456", "0,25165824") "}", "", 0);
	ck_assert_int_eq(stat("big", &status), 0);
	ck_assert_int_eq(truncate("big", status.st_size + BIG_BYTES), 0);
}

static tcopy_status load_big(struct watcher *watcher, tcopy_load_options options)
{
	watcher->thread = pthread_self();
	options.progress = watch;
	options.context = watcher;
	return load_with("big", "m", options);
}

static void check_unharmed(void)
{
	ck_assert_str_eq(summarise("m"), "w=1");
	ck_assert_int_eq(rig_status("storages"), 1);
}

static bool check_not_yet_published(void)
{
	ck_assert_str_eq(summarise("m"), "w=1");
	return true;
}

TEST(progress_counts_every_byte_before_anything_is_visible)
{
	struct watcher watcher = { .at_end = check_not_yet_published };

	prepare();
	ck_assert_ok(load_big(&watcher, (tcopy_load_options){ .dtype = TCOPY_BFLOAT16 }));
	ck_assert(!watcher.at_end);
	ck_assert_uint_eq(watcher.done_bytes, BIG_BYTES);
	ck_assert_str_eq(summarise("m"), "big=0");
	ck_assert_int_eq(rig_status("storages"), 1);
}

TEST_LOOP(a_cancelled_load_leaves_nothing, 2)
{
	struct watcher watcher = { .at_start = _i ? NULL : cancel, .at_end = cancel };

	prepare();
	ck_assert_refused(load_big(&watcher, (tcopy_load_options){ 0 }), TCOPY_ERROR_CANCELLED,
	                  "'big': cancelled");
	ck_assert_uint_eq(watcher.done_bytes, _i ? BIG_BYTES : 0);
	check_unharmed();
}

static bool stall_then_cancel(void *n_calls, uint64_t done_bytes UNUSED, uint64_t total_bytes)
{
	int call = total_bytes > 0 ? ++*(int *)n_calls : 0;

	if (call == 1 || call == 3)
		ck_assert_int_eq(kill(rig.daemon, call == 1 ? SIGSTOP : SIGCONT), 0);
	return call < 3;
}

TEST(progress_goes_on_while_the_daemon_is_slow)
{
	int n_calls = 0;

	prepare();
	ck_assert_refused(load_with("big", "m",
	                            (tcopy_load_options){ .progress = stall_then_cancel,
	                                                  .context = &n_calls }),
	                  TCOPY_ERROR_CANCELLED, "cancelled");
	ck_assert_int_eq(n_calls, 3);
	check_unharmed();
}

static bool stop_daemon(void)
{
	return kill(rig.daemon, SIGSTOP) == 0 && waitpid(rig.daemon, NULL, WUNTRACED) == rig.daemon;
}

static bool has_not_started(void *watcher, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	return ((struct watcher *)watcher)->at_start != NULL;
}

TEST_LOOP(an_interrupt_ends_a_load_or_a_save_whose_daemon_has_stopped, 2)
{
	struct watcher watcher = { .thread = pthread_self(), .at_start = stop_daemon };
	tcopy_save_options options = { .size = sizeof(options),
		                       .progress = watch,
		                       .context = &watcher };
	tcopy_entry entry = { "w", rig_create(rig.client, TCOPY_UINT8, SHAPE(BIG_BYTES)) };

	prepare();
	tcopy_set_interrupt((tcopy_interrupt){ has_not_started, &watcher });
	ck_assert_refused(_i ? tcopy_save(rig.client, "w.safetensors", &entry, 1, &options)
	                     : load_big(&watcher, (tcopy_load_options){ 0 }),
	                  TCOPY_ERROR_CANCELLED, "cancelled");
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
	kill(rig.daemon, SIGCONT);

	ck_assert_ok(tcopy_delete(rig.client, entry.tensor));
	ck_assert_soon(rig_status("storages") == 1);
	check_unharmed();
	ck_assert_int_eq(scratch_count_files(), 2);
}

static bool cut_file(void)
{
	return truncate("big", BIG_BYTES / 2) == 0;
}

TEST_LOOP(a_file_that_shrinks_during_the_load_is_an_error, 2)
{
	prepare();
	ck_assert_refused(
		load_big(&(struct watcher){ .at_start = cut_file },
	                 (tcopy_load_options){ .dtype = _i ? TCOPY_FLOAT16 : TCOPY_SAME_DTYPE }),
		TCOPY_ERROR_INVALID_ARGUMENT, "cut short while it was read");
	check_unharmed();
}

static bool touch_file(void)
{
	return utimensat(AT_FDCWD, "big", (struct timespec[]){ { 1, 0 }, { 1, 0 } }, 0) == 0;
}

TEST(a_file_that_is_written_to_during_the_load_is_an_error)
{
	prepare();
	ck_assert_refused(
		load_big(&(struct watcher){ .at_start = touch_file }, (tcopy_load_options){ 0 }),
		TCOPY_ERROR_INVALID_ARGUMENT, "written to while it was read");
	check_unharmed();
}

static bool publish_first(void)
{
	return load("small.safetensors", "m", TCOPY_SAME_DTYPE) == TCOPY_OK;
}

TEST(if_version_is_checked_before_the_file_and_again_at_the_publish)
{
	uint64_t version = 7;
	tcopy_load_options options = { .if_version = &version };

	ck_assert_refused(load_with("absent", "m", options), TCOPY_ERROR_CONFLICT, "'m' is absent");
	prepare();
	ck_assert_refused(load_with("absent", "m", options), TCOPY_ERROR_CONFLICT, "at version 1");
	version = 0;
	ck_assert_refused(load_with("absent", "m", options), TCOPY_ERROR_CONFLICT,
	                  "exists already");

	version = 1;
	ck_assert_refused(load_big(&(struct watcher){ .at_end = publish_first }, options),
	                  TCOPY_ERROR_CONFLICT, "at version 2, not 1");
	check_unharmed();

	version = 2;
	ck_assert_ok(load_with("big", "m", options));
	ck_assert_str_eq(summarise("m"), "big=0");
}

HOST_TEST(a_conflict_reads_the_same_whichever_check_finds_it)
{
	static const struct {
		const char *name;
		uint64_t version;
	} conflicts[] = { { "absent", 1 }, { "m", 0 }, { "m", 7 } };

	prepare();
	for (size_t i = 0; i < ARRAY_SIZE(conflicts); i++) {
		const uint64_t *version = &conflicts[i].version;
		tcopy_publish_options options = { .size = sizeof(options), .if_version = version };
		char message[256];

		ck_assert_int_eq(
			tcopy_publish(rig.client, conflicts[i].name, NULL, 0, &options, NULL),
			TCOPY_ERROR_CONFLICT);
		snprintf(message, sizeof(message), "cannot load 'in': %s", tcopy_last_error());
		ck_assert_int_eq(load_with("in", conflicts[i].name,
		                           (tcopy_load_options){ .if_version = version }),
		                 TCOPY_ERROR_CONFLICT);
		ck_assert_str_eq(tcopy_last_error(), message);
	}
}

TEST(a_model_that_does_not_fit_leaves_nothing)
{
	rig_restart(ARGUMENTS("--memory-limit", rig_limit("16M")));
	prepare();
	ck_assert_refused(load("big", "m", TCOPY_SAME_DTYPE), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "24.0 MiB");
	check_unharmed();
}

TEST(a_save_reports_progress_and_can_be_cancelled_until_its_end)
{
	struct watcher watcher = { .thread = pthread_self(), .at_end = cancel };
	tcopy_save_options options = { .size = sizeof(options),
		                       .progress = watch,
		                       .context = &watcher };
	tcopy_entry entry = { "big", rig_create(rig.client, TCOPY_UINT8, SHAPE(BIG_BYTES)) };

	file_write("w.safetensors", PAIR, counting, 8);
	ck_assert_refused(tcopy_save(rig.client, "w.safetensors", &entry, 1, &options),
	                  TCOPY_ERROR_CANCELLED, "cancelled");
	file_assert_tensor(file_read("w.safetensors"), "w", "F32 [2]", counting, 8);
	ck_assert_int_eq(scratch_count_files(), 1);

	watcher.done_bytes = 0;
	ck_assert_ok(tcopy_save(rig.client, "w.safetensors", &entry, 1, &options));
	ck_assert_uint_eq(watcher.done_bytes, BIG_BYTES);
	ck_assert_uint_eq(file_read("w.safetensors")->n_data_bytes, BIG_BYTES);
}
