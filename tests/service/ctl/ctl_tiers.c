/* tcopyctl, and names that move between tiers. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <termios.h>

#include "tests/service/ctl/ctl_terminal.h"
#include "tests/service/tiers/support.h"

static void restart_with_state(void)
{
	rig_restart(ARGUMENTS("--memory-limit", "cpu=200M", "--memory-limit", "disk=1G", STATE));
}

static void publish_evicted(const char *name)
{
	model_publish(name, 1);
	shell_ok("tcopyctl evict %s", name);
}

/* It reads nothing while there is a file "gate". */
static void restart_with_slow_disk(void)
{
	const char *library = shell_ok("printf %%s \"$(dirname \"$(command -v "
	                               "tcopyd)\")\"/../tests/service/ctl/.libs/slow_disk.so");

	setenv("LD_PRELOAD", library, 1);
	setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
	setenv("SLOW_DISK_GATE", "gate", 1);
	restart_with_state();
	unsetenv("LD_PRELOAD");
}

static void check_fits(const char *out)
{
	for (size_t length; *out; out += length + 1) {
		length = strcspn(out, "\n");
		ck_assert_msg(length <= 80, "too long: %.*s", (int)length, out);
	}
}

TEST(evict_and_prefetch_move_a_name_and_wait)
{
	tcopy_bundle *held;

	restart_with_state();
	model_publish("m", 1);
	held = open_name(rig.client, "m", false);
	ctl_assert_fails("evict m", 1, "cannot evict 'm'");
	tcopy_bundle_close(held);
	ck_assert_ok(tcopy_delete_all(rig.client));

	ck_assert_str_eq(shell_ok("tcopyctl evict m --to ' CPU '"), "");
	ck_assert_str_eq(tier_of("m"), "cpu");
	assert_json(shell_ok("tcopyctl evict m --to=DISK --json"), "evicted", "\"m\"");
	ck_assert_str_eq(tier_of("m"), "disk");
	assert_json(shell_ok("tcopyctl prefetch m --json"), "version", "1");
	ck_assert_str_eq(tier_of("m"), rig.device_name);
	ck_assert_int_eq(name_number("m", "readers"), 0);
	model_check(rig.client, "m", 1);
}

HOST_TEST(wrong_tiers_and_policies_name_their_cause)
{
	ctl_assert_fails("create a --shape 1 --evict disk", 2, "expected never, spill or cache");
	ctl_assert_fails("create a --shape 1 --persistent=false", 2, "takes no value");
	ctl_assert_fails("update f a --evict spill", 2, "it has no option --evict");
	ctl_assert_fails("evict a --to cuda", 2, "expected disk or cpu");
	ctl_assert_fails("status -l", 2, "it has no option --long");
	ctl_assert_fails("create a --shape 1 --persistent", 1, "--state-dir");
	ctl_assert_fails("prefetch a", 1, "'a'");
	ctl_assert_fails("ls -l a", 1, "'a'");
	ctl_assert_fails("create a --shape 1 && tcopyctl evict a", 1, "--state-dir");
	ck_assert_contains(shell_ok("tcopyctl status"), "disk      none");
}

HOST_TEST(every_command_that_publishes_takes_a_policy_and_run_keeps_the_state)
{
	const char *run = "tcopyctl run --memory-limit cpu=64M --state-dir 'my state' --";
	const char *out;

	shell_ok("%s sh -ec 'tcopyctl create a --shape 2,3 --persistent --evict Cache; "
	         "tcopyctl reinterpret a b --shape 6 --persistent --evict \" spill \"; "
	         "tcopyctl save a a.npy; tcopyctl load a.npy c --persistent --evict spill; "
	         "tcopyctl create d --shape 1'",
	         run);
	out = shell_ok("%s tcopyctl ls -l | awk '{ print $1, $3 $4, $5, $6, $8, $9, $11 }'", run);
	ck_assert_contains(
		out,
		"\na 24B disk 0 cache yes -\nb 24B disk 0 spill yes -\nc 24B disk 0 spill yes /");
	ck_assert_contains(out, "/a.npy\n");
	ck_assert_ptr_null(strstr(out, "\nd "));
}

TEST(describing_waiting_and_deleting_bring_nothing_back)
{
	restart_with_state();
	model_publish("m", 1);
	shell_ok("tcopyctl evict m --to cpu");
	ck_assert_str_eq(shell_ok("tcopyctl wait m"), "1\n");
	shell_ok("tcopyctl evict m");
	ck_assert_str_eq(shell_ok("tcopyctl wait m --timeout 0"), "1\n");
	ctl_assert_fails("wait m --newer-than 1 --timeout 0.01", 1, "version 1");
	shell_ok("tcopyctl ls && tcopyctl ls -l m && tcopyctl status && tcopyctl top --interval "
	         "0.01 && tcopyctl delete m");
	ck_assert_int_eq(metric("tcopy_moves_total{to=\"home\"}"), 0);
}

HOST_TEST(status_and_top_show_the_disk_the_moves_and_the_tiers)
{
	const char *out;

	restart_with_state();
	publish_evicted("cold");
	model_publish("warm", 2, .evict = TCOPY_EVICT_SPILL);

	out = shell_ok("tcopyctl status");
	ck_assert_contains(
		out,
		" MiB of 1.0 GiB\nmoves     0 to cpu, 1 to disk, 0 back, 0 dropped, 0 failed\n");
	ck_assert_contains(out,
	                   "TIER  NAMES      SIZE\ndisk      1  24.0 MiB\ncpu       1  24.0 MiB\n");
	out = shell_ok("tcopyctl top --interval 0.01");
	ck_assert_contains(out, "0.0 requests/s, 0.0 errors/s\ndisk      24.");
	ck_assert_contains(out, "PERSISTENT\nwarm        1  24.0 MiB  cpu ");
	ck_assert_contains(out, "\ncold        1  24.0 MiB  disk ");
	check_fits(shell_ok("tcopyctl ls -l"));
	ck_assert_ptr_null(strstr(shell_ok("tcopyctl ls --long warm --json"), "cold"));
}

static bool shows(struct job *job, const char *part)
{
	size_t length = strlen(job->screen);
	ssize_t n_bytes = read(job->master, job->screen + length, sizeof(job->screen) - 1 - length);

	job->screen[length + MAX(n_bytes, 0)] = '\0';
	return strstr(job->screen, part);
}

HOST_TEST(a_slow_move_shows_a_bar_and_ctrl_c_ends_the_wait_for_it)
{
	static const char *const commands[][2] = { { "prefetch m", "Fetching [" },
		                                   { "ls m", "Fetching [" },
		                                   { "evict m", "Evicting [" } };

	restart_with_slow_disk();
	publish_evicted("m");
	shell_ok("touch gate");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct job *job = job_start(80, "", commands[i][0]);

		job->screen[0] = '\0';
		ck_assert(tcflow(job->slave, TCOON) == 0 &&
		          fcntl(job->master, F_SETFL, O_NONBLOCK) == 0);
		ck_assert_soon(shows(job, commands[i][1]));
		ck_assert_contains(shell_ok("tcopyctl ls -l"), " disk>cpu 0% ");
		kill(job->pid, SIGINT);
		ck_assert_int_eq(fcntl(job->master, F_SETFL, 0), 0);
		ck_assert_int_eq(job_finish(job), SIGINT);
		ck_assert_ptr_null(strstr(job->screen, "tcopyctl:"));
		ck_assert_contains(job->screen, "                    \r");
	}
	unlink("gate");
	model_check(rig.client, "m", 1);
}

HOST_TEST(metrics_give_each_names_tier_and_use)
{
	tcopy_bundle *held;

	restart_with_state();
	publish_evicted("cold");
	model_publish("warm", 2);
	held = open_name(rig.client, "warm", false);
	ck_assert_int_eq(metric("tcopy_name_tier{name=\"cold\",tier=\"disk\"}"), 1);
	ck_assert_int_eq(metric("tcopy_name_bytes{name=\"cold\"}"), name_number("cold", "bytes"));
	ck_assert_int_eq(metric("tcopy_name_readers{name=\"warm\"}"), 1);
	ck_assert_int_eq(metric("tcopy_tier_names{tier=\"cpu\"}"), 1);
	ck_assert_int_eq(metric("tcopy_tier_bytes{tier=\"disk\"}"), name_number("cold", "bytes"));
	ck_assert_contains(shell_ok("tcopyctl metrics"),
	                   "\ntcopy_name_idle_seconds{name=\"warm\"} 0.000\n");
	tcopy_bundle_close(held);
}

HOST_TEST(metrics_cover_1000_names_and_first_those_with_a_policy)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));

	for (int i = 0; i < 1002; i++) {
		char name[16];

		snprintf(name, sizeof(name), "n%04d", i);
		rig_publish(rig.client, name, tensor);
	}
	shell_ok("tcopyctl create z --shape 1 --evict cache && tcopyctl metrics >metrics");
	ck_assert_str_eq(shell_ok("grep -c ^tcopy_name_bytes metrics"), "1000\n");
	ck_assert_str_eq(
		shell_ok("grep -E '^tcopy_(names_omitted|tier_names|name_bytes.*\"z)' metrics"),
		"tcopy_tier_names{tier=\"cpu\"} 1003\ntcopy_tier_names{tier=\"disk\"} 0\n"
		"tcopy_name_bytes{name=\"z\"} 4\ntcopy_names_omitted 3\n");
	ck_assert_contains(shell_ok("tcopyctl top --interval 0.01"), "\n0.0 requests/s");
}
