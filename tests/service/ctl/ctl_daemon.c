/* tcopyctl and a daemon that is absent, stopped, or to be ended. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/ctl/ctl_terminal.h"
#include "tests/service/rig.h"

HOST_TEST(wait_with_a_time_out_waits_for_a_daemon_too)
{
	ctl_assert_fails("--socket s wait a --timeout 0.05", 1, "no daemon listens");
	ck_assert_str_eq(
		shell_ok("export TCOPY_SOCKET=s CUDA_VISIBLE_DEVICES=; tcopyctl wait a --timeout "
	                 "20 & "
	                 "until grep -q nanosleep /proc/$!/wchan || ! kill -0 $!; do :; done; "
	                 "tcopyd --detach --log-level error --memory-limit cpu=64M && "
	                 "tcopyctl create a --shape 1; wait; tcopyctl stop"),
		"1\n");
}

static bool has_been_asked(const char *request)
{
	char label[64];

	snprintf(label, sizeof(label), "tcopy_requests_total{request=\"%s\"}", request);
	return strstr(shell_ok("tcopyctl metrics"), label);
}

HOST_TEST(wait_times_out_whenever_the_daemon_is_stopped)
{
	struct job *job = job_start(80, "", "wait a --timeout 1");

	ck_assert_soon(has_been_asked("watch"));
	kill(rig.daemon, SIGSTOP);
	ck_assert_int_eq(job_finish(job), W_EXITCODE(1, 0));
	ck_assert_contains(job->screen, "timed out after 1 s");
	ctl_assert_fails("wait a --timeout 0.1", 1, "has not answered in time");
	kill(rig.daemon, SIGCONT);
}

/* The alarm that would end a slower exit is blocked. */
HOST_TEST(ctrl_c_ends_a_load_whose_daemon_is_stopped)
{
	sigset_t alarm_only;
	struct job *job;

	shell_ok("tcopyctl create a --shape 16777216 && tcopyctl save a a.npy");
	sigemptyset(&alarm_only);
	sigaddset(&alarm_only, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm_only, NULL);
	job = job_start(80, "", "load a.npy b");
	sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
	ck_assert_soon(job_catches(job, SIGTERM));
	kill(rig.daemon, SIGSTOP);
	kill(job->pid, SIGINT);
	ck_assert_int_eq(job_finish(job), SIGINT);
	kill(rig.daemon, SIGCONT);
}

static void share_and_stay(tcopy_client *client)
{
	char token[TCOPY_TOKEN_SIZE];

	ck_assert_ok(tcopy_share(client, rig_count_on("cpu", 2), NULL, token));
	rig_checkpoint();
}

HOST_TEST(revoke_ends_the_tokens_of_one_maker_or_of_those_that_have_gone)
{
	pid_t gone = rig_spawn(share_and_stay);
	pid_t living;

	rig_await_checkpoint();
	rig_kill(gone);
	living = rig_spawn(share_and_stay);
	rig_await_checkpoint();

	ck_assert_soon(strcmp(shell_ok("tcopyctl revoke --gone --json"), "{\"revoked\": 1}\n") ==
	               0);
	assert_json(shell_ok("tcopyctl revoke --pid %d --json", living), "revoked", "1");
	ck_assert_str_eq(shell_ok("tcopyctl revoke --gone"), "");
	rig_resume();
	rig_join(living);
}
