/* tcopyctl run: the command's fate is its own, and the private daemon never outlives it. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

HOST_TEST(the_command_gets_a_daemon_of_its_own)
{
	const char *out;

	out = shell_ok(
		"tcopyctl run -- sh -c 'tcopyctl create a --shape 1; tcopyctl status --json'");
	assert_json(out, "names", "1");
	ck_assert_contains(out, rig.folder);
	assert_json(shell_ok("tcopyctl status --json"), "names", "0");
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(run_exits_as_the_command_does)
{
	ck_assert_int_eq(shell("tcopyctl run sh -c 'exit 7'")->status, 7);
	ck_assert_int_eq(shell("tcopyctl run -- sh -c 'kill -KILL $$'")->status, 128 + SIGKILL);
	ctl_assert_fails("run -- ./absent", 127, "'./absent'");
	ctl_assert_fails("run -- /dev/null", 126, "'/dev/null'");
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(leading_options_go_to_the_daemon)
{
	ck_assert_contains(shell_ok("tcopyctl run --threads 2 --memory-limit cpu=1G -- tcopyctl "
	                            "devices --json"),
	                   "\"bytes_limit\": 1073741824");
	ctl_assert_fails("run --threads many -- echo ran", 2, "tcopyd exited");
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(a_private_daemon_can_be_supervised_and_limit_its_users)
{
	ck_assert_contains(shell_ok("tcopyctl run --supervise --threads 1 -- tcopyctl status"),
	                   "restart   keeps the names\n");
	ck_assert_contains(shell_ok("tcopyctl status"), "restart   loses the names");
	ctl_assert_fails("run --supervise --memory-limit cuda:99=1G -- echo ran", 1,
	                 "tcopyd exited");
	ctl_assert_fails("run --user-limit cpu=2M -- tcopyctl create a --shape 1048576", 1,
	                 "of your 2.0 MiB limit");
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(a_termination_signal_is_passed_on)
{
	ck_assert_int_eq(
		shell("tcopyctl run -- sh -c 'kill -TERM $PPID; exec tail -f /dev/null'")->status,
		128 + SIGTERM);
	ck_assert_int_eq(scratch_count_files(), 0);
}

/* The pipe ends only when the daemon, which has it as standard output, is gone. */
HOST_TEST(the_daemon_goes_when_run_is_killed)
{
	shell("tcopyctl run -- sh -c 'kill -KILL $PPID' | cat");
	ck_assert_str_eq(shell_ok("find . -type s"), "");
}

HOST_TEST(the_daemon_survives_a_ctrl_c_that_the_command_handles)
{
	static const char script[] = "trap 'tcopyctl create a --shape 1 && exit 5' INT; "
				     "echo ready; while :; do :; done";
	int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
	int wait_status;
	char first;
	pid_t run;

	ck_assert(terminal >= 0 && unlockpt(terminal) == 0);
	run = fork();
	if (run == 0) {
		setsid();
		signal(SIGINT, SIG_DFL);
		dup2(open(ptsname(terminal), O_RDWR), STDOUT_FILENO);
		execlp("tcopyctl", "tcopyctl", "run", "--", "sh", "-c", script, NULL);
		_exit(EXIT_FAILURE);
	}

	ck_assert_int_eq(read(terminal, &first, 1), 1);
	ck_assert_int_eq(write(terminal, "\x03", 1), 1);
	ck_assert_int_eq(waitpid(run, &wait_status, 0), run);
	ck_assert_int_eq(wait_status, W_EXITCODE(5, 0));
	ck_assert_int_eq(scratch_count_files(), 0);
}
