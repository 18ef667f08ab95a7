/* A load or a save on a terminal: its progress bar, and the signals that end it. */
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/ctl/ctl_terminal.h"
#include "tests/service/rig.h"

#define MODEL_BYTES (48 * MIB)

static const int interrupts[] = { SIGINT, SIGTERM, SIGHUP };

/* Leaves a model of zeros in new.safetensors, and a small version 1 of it in the daemon. */
static void prepare(void)
{
	char header[128];

	sprintf(header, "{\"w\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[0,%d]}}",
	        (int)MODEL_BYTES, (int)MODEL_BYTES);
	file_write("new.safetensors", header, "", 0);
	shell_ok("truncate -s +%d new.safetensors && tcopyctl create m --shape 64 --device %s",
	         (int)MODEL_BYTES, rig.device);
}

static struct job *start_load(int n_columns, const char *prelude)
{
	char arguments[128];

	sprintf(arguments, "load new.safetensors m --device %s", rig.device);
	return job_start(n_columns, prelude, arguments);
}

static void await_handlers(const struct job *job)
{
	ck_assert_soon(job_catches(job, SIGTERM));
}

/* Checks that every line fits and that the last is wiped, and gives what follows that. */
static const char *check_wiped(const char *screen, size_t n_columns)
{
	size_t n_shown = 0;

	while (*screen == '\r') {
		size_t length = strcspn(++screen, "\r\n");

		ck_assert_uint_lt(length, n_columns);
		ck_assert_uint_ge(length, n_shown);
		ck_assert_int_eq(screen[length], '\r');
		n_shown = strspn(screen, " ") == length ? 0 : length;
		screen += length + 1;
	}
	ck_assert_uint_eq(n_shown, 0);
	return screen;
}

static void check_shown(const char *screen, const char *pattern)
{
	regex_t regex;

	ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB), 0);
	ck_assert_msg(regexec(&regex, screen, 0, NULL, 0) == 0, "no %s in: %.900s", pattern,
	              screen);
	regfree(&regex);
}

#define PACE " +[0-9.]+ [KMG]?i?B/s  [0-9]+:[0-9]{2} left"

HOST_TEST(the_bar_has_a_rate_and_a_time_left_and_fits_the_terminal)
{
	static const struct {
		int n_columns;
		const char *pattern;
	} terminals[] = {
		{ 300, "\rLoading \\[#+-*\\] +[0-9]+% of 48.0 MiB" PACE "\r" },
		{ 0, "\rLoading \\[#+-*\\] +[0-9]+% of 48.0 MiB" PACE "\r" },
		{ 50, "\rLoading \\[#+-*\\] +[0-9]+%" PACE "\r" },
		{ 30, "\r *[0-9]+%" PACE " *\r" },
		{ 5, "\r *[0-9]+%\r" },
	};

	prepare();
	for (size_t i = 0; i < ARRAY_SIZE(terminals); i++) {
		struct job *job = start_load(terminals[i].n_columns, "");

		ck_assert_int_eq(job_finish(job), 0);
		check_shown(job->screen, terminals[i].pattern);
		ck_assert_str_eq(check_wiped(job->screen,
		                             terminals[i].n_columns ? terminals[i].n_columns : 80),
		                 "");
	}
}

HOST_TEST(a_save_has_a_bar_which_stays_out_of_its_output)
{
	struct job *job;

	prepare();
	shell_ok("tcopyctl load new.safetensors m");
	job = job_start(80, "", "save m m.npy --json >out");
	ck_assert_int_eq(job_finish(job), 0);
	check_shown(job->screen, "\rSaving \\[#+-*\\] +[0-9]+% of 48.0 MiB" PACE "\r");
	ck_assert_str_eq(check_wiped(job->screen, 80), "");
	ck_assert_str_eq(shell_ok("cat out"), "{\"version\": 2, \"tensors\": 1}\n");
}

HOST_TEST(a_background_job_has_no_bar)
{
	struct job *job;

	prepare();
	job = job_start(80, "set -m; tcopyctl load new.safetensors m & wait $! || exit; set +m",
	                "wait m --newer-than 1 --timeout 0 >out");
	ck_assert_int_eq(job_finish(job), 0);
	ck_assert_ptr_null(strstr(job->screen, "Loading"));
}

HOST_TEST(the_bar_is_wiped_before_an_error)
{
	struct job *job;

	prepare();
	job = job_start(80, "", "load new.safetensors m --if-version 1");
	ck_assert_soon(rig_bytes_used() > MODEL_BYTES);
	shell_ok("tcopyctl create m --shape 1");
	ck_assert_int_eq(job_finish(job), W_EXITCODE(1, 0));
	check_shown(job->screen, "\rLoading ");
	check_shown(check_wiped(job->screen, 80), "^tcopyctl: cannot load .*version 2, not 1\r\n$");
}

TEST(an_interrupted_load_leaves_the_old_version_and_no_storage)
{
	int64_t before;

	prepare();
	before = rig_bytes_used();
	for (size_t i = 0; i < ARRAY_SIZE(interrupts); i++) {
		struct job *job = start_load(80, "");

		ck_assert_soon(rig_bytes_used() > MODEL_BYTES);
		kill(job->pid, interrupts[i]);
		kill(job->pid, interrupts[i]);
		ck_assert_int_eq(job_finish(job), W_EXITCODE(0, interrupts[i]));
		ck_assert_str_eq(check_wiped(job->screen, 80), "");
		/* A copy that was under way holds its tensors until its turn ends. */
		ck_assert_soon(rig_bytes_used() == before && rig_status("storages") == 1);
		ck_assert_str_eq(shell_ok("tcopyctl wait m"), "1\n");
	}
}

TEST(an_interrupted_save_leaves_the_old_file_and_no_other)
{
	prepare();
	shell_ok("tcopyctl load new.safetensors m --device %s && echo old >m.safetensors",
	         rig.device);
	for (size_t i = 0; i < ARRAY_SIZE(interrupts); i++) {
		struct job *job = job_start(80, "", "save m m.safetensors");

		await_handlers(job);
		kill(job->pid, interrupts[i]);
		ck_assert_int_eq(job_finish(job), W_EXITCODE(0, interrupts[i]));
		ck_assert_str_eq(check_wiped(job->screen, 80), "");
		ck_assert_str_eq(shell_ok("head -c 9 m.safetensors"), "old\n");
		ck_assert_int_eq(scratch_count_files(), 2);
	}
}

HOST_TEST(a_signal_that_was_ignored_stays_ignored)
{
	struct job *job;

	prepare();
	job = start_load(80, "trap '' HUP");
	await_handlers(job);
	kill(job->pid, SIGHUP);
	ck_assert_int_eq(job_finish(job), 0);
	ck_assert_str_eq(shell_ok("tcopyctl wait m"), "2\n");
}

HOST_TEST(a_signal_ends_a_load_even_if_the_daemon_does_not_answer)
{
	struct job *job;
	int wait_status;

	prepare();
	job = start_load(80, "");
	await_handlers(job);
	kill(rig.daemon, SIGSTOP);
	kill(job->pid, SIGTERM);
	wait_status = job_finish(job);
	kill(rig.daemon, SIGCONT);

	ck_assert_int_eq(wait_status, W_EXITCODE(0, SIGTERM));
	ck_assert_soon(rig_status("clients") == 1 && rig_status("storages") == 1);
	ck_assert_str_eq(shell_ok("tcopyctl wait m"), "1\n");
}

HOST_TEST(load_once_leaves_a_version_that_is_published_while_it_loads)
{
	struct job *job;

	prepare();
	shell_ok("tcopyctl delete m");
	job = job_start(80, "", "load new.safetensors m --once");
	ck_assert_soon(rig_status("storages") == 1);
	shell_ok("tcopyctl create m --shape 2");

	ck_assert_int_eq(job_finish(job), W_EXITCODE(1, 0));
	ck_assert_contains(job->screen, "not loaded from a file");
	ck_assert_str_eq(shell_ok("tcopyctl wait m"), "2\n");
}
