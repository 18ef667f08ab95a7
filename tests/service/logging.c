/* The daemon's log: it never blocks, and a client's text cannot disguise a line. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define DROPPED_LABEL "\ntcopy_log_lines_dropped_total "

enum {
	PIPE,
	SOCKET,
	TERMINAL,
	OTHER_USERS_PIPE,
	N_SINKS
};

/* The first is for reading. */
static void open_sink(int kind, int ends[2])
{
	if (kind == SOCKET) {
		ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	} else if (kind == TERMINAL) {
		ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
		ck_assert(ends[0] >= 0 && unlockpt(ends[0]) == 0);
		ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY | O_CLOEXEC);
	} else {
		ck_assert_int_eq(pipe2(ends, O_CLOEXEC), 0);
	}
	ck_assert_int_eq(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
}

static void publish_long_name(void)
{
	char name[200];

	snprintf(name, sizeof(name), "%0150d", 0);
	ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, NULL, NULL));
}

static long count_dropped(void)
{
	const char *line = strstr(shell_ok("tcopyctl metrics"), DROPPED_LABEL);

	ck_assert_ptr_nonnull(line);
	return strtol(line + strlen(DROPPED_LABEL), NULL, 10);
}

static bool reads_count_of_dropped(int fd)
{
	static char text[MIB];
	static size_t length;
	ssize_t n_read;

	while ((n_read = read(fd, text + length, sizeof(text) - 1 - length)) > 0)
		length += (size_t)n_read;
	publish_long_name();
	return strstr(text, "lines that standard error did not take");
}

TEST_LOOP(a_log_that_nobody_reads_stops_neither_daemon_nor_supervisor, rig_has_gpu() ? 0 : N_SINKS)
{
	int own_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
	int ends[2];

	if (_i == OTHER_USERS_PIPE) {
		rig_need_root();
		rig_admit_all_users();
	}
	open_sink(_i, ends);
	dup2(ends[1], STDERR_FILENO);
	rig_restart(ARGUMENTS("--supervise", "--log-level", "info"));
	dup2(own_stderr, STDERR_FILENO);

	for (int round = 0; round < 2; round++) {
		rig_crash();
		for (int i = 0; i < 3000; i++)
			publish_long_name();
	}
	ck_assert_int_gt(count_dropped(), 1);
	ck_assert_int_eq(fcntl(ends[1], F_GETFL) & O_NONBLOCK, 0);
	ck_assert_soon(reads_count_of_dropped(ends[0]));
}

HOST_TEST(characters_that_break_or_reorder_a_line_are_escaped_everywhere)
{
	static const char *const characters[][3] = {
		{ "\xe2\x80\xae", "\\xe2\\x80\\xae", "\\u202e" }, // NOLINT(misc-misleading-bidirectional)
		{ "\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\\u2028" },
		{ "\xe2\x80\x8f", "\\xe2\\x80\\x8f", "\\u200f" },
		{ "\xd8\x9c", "\\xd8\\x9c", "\\u061c" },
		{ "\xef\xbf\xb9", "\\xef\\xbf\\xb9", "\\ufff9" },
	};

	rig_capture_log();
	rig_restart(ARGUMENTS("--log-level", "info"));
	for (size_t i = 0; i < ARRAY_SIZE(characters); i++) {
		const char *name = characters[i][0];

		ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, NULL, NULL));
		ck_assert_contains(rig_log(), characters[i][1]);
		ck_assert_ptr_null(strstr(rig_log(), name));
		ck_assert_contains(shell_ok("tcopyctl ls"), characters[i][1]);
		ck_assert_contains(shell_ok("tcopyctl ls --json"), characters[i][2]);
		ck_assert_ok(tcopy_unpublish(rig.client, name));
		ck_assert_refused(tcopy_unpublish(rig.client, name), TCOPY_ERROR_NOT_FOUND,
		                  characters[i][1]);
	}
}
