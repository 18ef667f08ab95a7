/* Supervision by default, and a daemon that a client waits for, starts or stops. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define N_RACERS 8
#define PLAIN_DAEMON "CUDA_VISIBLE_DEVICES= tcopyd --log-level error --memory-limit cpu=64M"

/* The program notes each start and what it got, and hides the GPUs. */
static tcopy_connect_options prepare_start(void)
{
	shell_ok("cat >program <<E && chmod +x program\n"
	         "#!/bin/sh\n"
	         "echo \"\\${CUDA_VISIBLE_DEVICES-unset}\" >>$PWD/starts\n"
	         "CUDA_VISIBLE_DEVICES= exec tcopyd \"\\$@\" --memory-limit cpu=64M\n"
	         "E");
	return (tcopy_connect_options){ .size = sizeof(tcopy_connect_options),
		                        .socket = "s",
		                        .start = true,
		                        .program = "./program" };
}

static pid_t serving_pid(void)
{
	json_t *status = json_loads(shell_ok("tcopyctl --socket s status --json"), 0, NULL);
	pid_t pid = (pid_t)json_integer_value(json_object_get(status, "pid"));

	json_decref(status);
	ck_assert_int_gt(pid, 0);
	return pid;
}

static void check_survives_a_kill(void)
{
	pid_t pid = serving_pid();

	shell_ok("tcopyctl --socket s create a --shape 1");
	kill(pid, SIGKILL);
	ck_assert_soon(kill(pid, 0) < 0);
	ck_assert_str_eq(shell_ok("tcopyctl --socket s wait a --timeout 0"), "1\n");
}

HOST_TEST(a_plain_daemon_keeps_its_names_through_a_kill)
{
	shell_ok(PLAIN_DAEMON " --socket s >/dev/null 2>&1 &");
	ck_assert_soon(shell("tcopyctl --socket s status")->status == 0);
	check_survives_a_kill();
	shell_ok("tcopyctl --socket s stop");
}

HOST_TEST(a_private_daemon_keeps_its_names_through_a_kill)
{
	const struct outcome *outcome = shell(
		"tcopyctl run --memory-limit cpu=64M -- sh -ec 'tcopyctl create a --shape 1; "
		"pid=$(tcopyctl status --json | sed \"s/^{.pid.: \\([0-9]*\\).*/\\1/\"); "
		"kill -KILL $pid; while kill -0 $pid; do :; done; tcopyctl wait a --timeout 0'");

	ck_assert_str_eq(outcome->out, "1\n");
	ck_assert_contains(shell_ok("tcopyctl run --no-supervise -- tcopyctl status"),
	                   "loses the names");
}

TEST_LOOP(the_first_daemons_failure_is_the_supervisors, rig_has_gpu() ? 0 : 2)
{
	const struct outcome *outcome = shell("timeout 20 env " PLAIN_DAEMON
	                                      " %s --socket s --memory-limit cuda=1G",
	                                      _i ? "--detach" : "--supervise");

	ck_assert_int_eq(outcome->status, 1);
	ck_assert_contains(outcome->err, "the daemon has no GPU");
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(a_started_daemon_has_nothing_of_its_starter)
{
	tcopy_connect_options options = prepare_start();
	tcopy_client *client;
	int ends[2];
	char byte;

	setenv("CUDA_VISIBLE_DEVICES", "7", 1);
	ck_assert_int_eq(pipe2(ends, O_NONBLOCK), 0);
	ck_assert_ok(tcopy_connect(&options, &client));
	close(ends[1]);
	ck_assert_int_eq(read(ends[0], &byte, 1), 0);
	ck_assert_str_eq(shell_ok("cat starts"), "unset\n");
	ck_assert_str_eq(shell_ok("cd /proc/%d && readlink cwd fd/0 fd/1 fd/2 | sed 's|.*/work/||'",
	                          serving_pid()),
	                 "/\n/dev/null\n/dev/null\ns.log\n");
	ck_assert_int_ne(getsid(serving_pid()), getsid(0));
	check_survives_a_kill();

	ck_assert_ok(tcopy_stop(client));
	tcopy_disconnect(client);
	ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), 0);
}

static void *race(void *options)
{
	tcopy_client *client;

	ck_assert_ok(tcopy_connect(options, &client));
	tcopy_disconnect(client);
	return NULL;
}

static void race_in_threads(tcopy_client *client UNUSED)
{
	tcopy_connect_options options = {
		.size = sizeof(options), .socket = "s", .start = true, .program = "./program"
	};
	pthread_t threads[N_RACERS];

	for (size_t i = 0; i < N_RACERS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, race, &options), 0);
	for (size_t i = 0; i < N_RACERS; i++)
		pthread_join(threads[i], NULL);
	ck_assert(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

HOST_TEST(one_daemon_starts_however_many_race_and_it_outlives_them)
{
	pid_t racers[3];

	prepare_start();
	for (size_t i = 0; i < ARRAY_SIZE(racers); i++)
		racers[i] = rig_spawn(race_in_threads);
	for (size_t i = 0; i < ARRAY_SIZE(racers); i++)
		rig_join(racers[i]);
	ck_assert_str_eq(shell_ok("tcopyctl --socket s stop && wc -l <starts && cat s.log"), "1\n");
}

HOST_TEST(a_failure_to_start_names_the_cause)
{
	tcopy_connect_options options = prepare_start();
	tcopy_client *client;

	shell_ok("echo precious >file && ln -s file link.log");
	options.socket = "file";
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_SYSTEM, "is not a socket");
	options.socket = "link";
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_SYSTEM, "link.log");
	ck_assert_str_eq(shell_ok("cat file"), "precious\n");
	options.socket = "absent/s";
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_NOT_FOUND, "absent/s");

	options.socket = "s";
	options.program = "./absent";
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_NOT_FOUND, "cannot run");
	options.program = "false";
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_SYSTEM, "with status 1");
}

static bool give_up(void *context UNUSED, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	return false;
}

HOST_TEST(a_start_that_hangs_obeys_the_time_out_and_the_interrupt)
{
	tcopy_connect_options options = prepare_start();
	tcopy_client *client;

	shell_ok("printf '#!/bin/sh\\nexec tail -f /dev/null\\n' >program");
	options.timeout_ms = 200;
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_TIMEOUT, "no daemon");
	options.timeout_ms = TCOPY_FOREVER;
	tcopy_set_interrupt((tcopy_interrupt){ give_up, NULL });
	ck_assert_int_eq(tcopy_connect(&options, &client), TCOPY_ERROR_CANCELLED);
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
	ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), 0);
}

static bool start_late(void *has_started, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	if (!*(bool *)has_started)
		shell_ok("output=$(" PLAIN_DAEMON " --socket s --detach)");
	*(bool *)has_started = true;
	return true;
}

HOST_TEST(a_time_out_waits_for_a_daemon_to_appear)
{
	tcopy_connect_options options = { .size = sizeof(options),
		                          .socket = "s",
		                          .timeout_ms = 50 };
	bool has_started = false;
	tcopy_client *client;

	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_TIMEOUT, "no daemon");
	options.timeout_ms = -2;
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_INVALID_ARGUMENT, "-2 ms");

	options.timeout_ms = TCOPY_FOREVER;
	tcopy_set_interrupt((tcopy_interrupt){ start_late, &has_started });
	ck_assert_ok(tcopy_connect(&options, &client));
	tcopy_set_interrupt((tcopy_interrupt){ 0 });
	ck_assert_ok(tcopy_stop(client));
	tcopy_disconnect(client);
}

HOST_TEST(a_time_out_holds_for_a_daemon_that_does_not_answer_or_even_accept)
{
	tcopy_connect_options options = { .size = sizeof(options),
		                          .socket = "s",
		                          .timeout_ms = 50 };
	int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = { AF_UNIX, "s" };
	tcopy_client *client;

	ck_assert(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	          listen(listener, 1) == 0);
	ck_assert_refused(tcopy_connect(&options, &client), TCOPY_ERROR_TIMEOUT, "not answered");
	ck_assert_soon(tcopy_connect(&options, &client) == TCOPY_ERROR_TIMEOUT &&
	               strstr(tcopy_last_error(), "its queue is full"));
}

TEST_LOOP(stop_returns_once_the_socket_is_free, rig_has_gpu() ? 0 : 2)
{
	for (int round = 0; round < 3; round++) {
		rig_restart(_i ? ARGUMENTS("--supervise") : NULL);
		rig_publish(rig.client, "a", rig_count_on("cpu", 2));
		ck_assert_ok(tcopy_stop(rig.client));
		ck_assert_int_lt(access(rig.socket, F_OK), 0);
		ck_assert_int_lt(access("../socket.lock", F_OK), 0);
		rig_join(rig.daemon);
		rig.daemon = 0;
	}
	rig_restart(NULL);
}

ROOT_TEST(another_users_daemon_cannot_be_stopped)
{
	tcopy_client *stranger;

	rig_admit_all_users();
	stranger = rig_connect_as(2001, NULL);
	ck_assert_refused(tcopy_stop(stranger), TCOPY_ERROR_PERMISSION_DENIED, "not to uid 2001");
	tcopy_disconnect(stranger);
}
