/* tcopyctl top. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <termios.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/ctl/ctl_terminal.h"
#include "tests/service/rig.h"

#define FRAME_START "\033[H\033[J"

/* The rig's client holds a superseded version, and a later one holds more bytes. */
static tcopy_client *pin_a_version(const char *name)
{
	tcopy_client *larger = rig_connect();
	tcopy_bundle *bundle;

	rig_publish(rig.client, name, rig_create(rig.client, TCOPY_UINT8, SHAPE(1000)));
	ck_assert_ok(tcopy_open(rig.client, name, NULL, &bundle));
	ck_assert_ok(
		tcopy_retain(rig.client, tcopy_bundle_entries(bundle, &(size_t){ 0 })->tensor));
	tcopy_bundle_close(bundle);
	rig_publish(larger, name, rig_create(larger, TCOPY_UINT8, SHAPE(3 * MIB)));
	return larger;
}

TEST(without_a_terminal_top_prints_one_frame_of_plain_text)
{
	tcopy_client *larger = pin_a_version("a\xe2\x80\xae\xe2\x80\xac");
	const char *out = shell_ok("tcopyctl top --interval 0.01");

	ck_assert_contains(out, "3 clients, 1 names, 4 tensors\n0.0 requests/s, 0.0 errors/s\n");
	ck_assert_contains(out, rig.device_name);
	ck_assert_contains(out, "HELD BY\na\\xe2\\x80\\xae\\xe2\\x80\\xac        1");
	ck_assert_contains(out, "1000 B");
	ck_assert(strstr(strstr(out, "HOLDS"), "3.0 MiB") < strstr(strstr(out, "HOLDS"), "1000 B"));
	ck_assert_ptr_null(strchr(out, '\033'));
	ctl_assert_fails("top --interval 0", 2, "from 0.01 to 3600");
	tcopy_disconnect(larger);
}

static void fail_for_ever(tcopy_client *client)
{
	while (tcopy_unpublish(client, "absent") == TCOPY_ERROR_NOT_FOUND)
		;
}

static bool frame_has_rates(void)
{
	json_t *frame = json_loads(shell_ok("tcopyctl top --json --interval 0.05"), 0, NULL);
	double requests, errors;
	json_int_t n_bytes, pid;

	ck_assert_int_eq(json_unpack(frame, "{s:f s:f s:[{s:I}] s:[{s:I}]}", "requests_per_second",
	                             &requests, "errors_per_second", &errors, "clients", "bytes",
	                             &n_bytes, "superseded", "pid", &pid),
	                 0);
	ck_assert(n_bytes == 3 * MIB && pid == getpid() && requests >= errors);
	json_decref(frame);
	return errors > 0;
}

HOST_TEST(top_gives_rates_the_largest_client_and_the_pins_as_json)
{
	pid_t failing = rig_spawn(fail_for_ever);
	tcopy_client *larger = pin_a_version("a");

	ck_assert_soon(frame_has_rates());
	rig_kill(failing);
	tcopy_disconnect(larger);
}

/* Reads what has come, and looks at the last whole frame. That fits the terminal's 24 lines. */
static bool shows(struct job *job, const char *part)
{
	size_t length = strlen(job->screen);
	ssize_t n_bytes = read(job->master, job->screen + length, sizeof(job->screen) - 1 - length);
	bool found = false;

	job->screen[length + MAX(n_bytes, 0)] = '\0';
	for (char *next; *job->screen && (next = strstr(job->screen + 1, FRAME_START));) {
		int n_lines = 0;

		for (const char *c = job->screen; c < next; c++)
			n_lines += *c == '\n';
		ck_assert_int_lt(n_lines, 24);
		found = memmem(job->screen, next - job->screen, part, strlen(part));
		memmove(job->screen, next, strlen(next) + 1);
	}
	return found;
}

HOST_TEST(on_a_terminal_top_fits_the_screen_and_rides_through_a_restart)
{
	struct job *job = job_start(80, "export TERM=xterm", "top --interval 0.02 >&2");
	tcopy_client *clients[30];
	char heading[32];

	ck_assert(tcflow(job->slave, TCOON) == 0 && fcntl(job->master, F_SETFL, O_NONBLOCK) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = rig_connect();
	ck_assert_soon(shows(job, "and 21 more"));
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		tcopy_disconnect(clients[i]);

	rig_kill_daemon();
	ck_assert_soon(shows(job, "Waiting for the daemon"));
	rig_restart(NULL);
	snprintf(heading, sizeof(heading), "pid %d: 2 clients", rig.daemon);
	ck_assert_soon(shows(job, heading));
	ck_assert_soon(shows(job, "0.0 errors/s"));

	kill(job->pid, SIGINT);
	ck_assert_int_eq(job_finish(job), SIGINT);
}
