/* Versions go on rising from one daemon to the next on a socket. */
#include <signal.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static uint64_t publish(const char *name)
{
	uint64_t version;

	ck_assert_ok(tcopy_publish(rig.client, name, NULL, 0, NULL, &version));
	return version;
}

static bool is_listening(void)
{
	return !strstr(shell("tcopyctl status")->err, "no daemon listens");
}

TEST_LOOP(versions_go_on_rising_under_the_next_daemon, rig_has_gpu() ? 0 : 4)
{
	const char *const *arguments = _i & 1 ? ARGUMENTS("--supervise") : NULL;
	tcopy_publish_options options = { .size = sizeof(options), .if_version = &(uint64_t){ 1 } };

	rig_restart(arguments);
	ck_assert_uint_eq(publish("a"), 1);
	ck_assert_uint_eq(publish("a"), 2);
	ck_assert_uint_eq(publish("b"), 1);
	if (_i & 2) {
		pid_t server = (pid_t)rig_status("pid");

		kill(rig.daemon, SIGSTOP);
		kill(server, SIGKILL);
		rig_kill_daemon();
		ck_assert_soon(!is_listening());
	}

	rig_restart(arguments);
	ck_assert_uint_eq(publish("b"), 3);
	ck_assert_refused(tcopy_publish(rig.client, "b", NULL, 0, &options, NULL),
	                  TCOPY_ERROR_CONFLICT, "at version 3");
	ck_assert_uint_eq(publish("b"), 4);
}

HOST_TEST(a_restart_under_a_keeper_changes_no_names_next_version)
{
	ck_assert_uint_eq(publish("a"), 1);
	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	ck_assert_uint_eq(publish("a"), 2);
	ck_assert_uint_eq(publish("a"), 3);
	rig_crash();
	ck_assert_uint_eq(publish("b"), 2);
	ck_assert_uint_eq(publish("a"), 4);
}

TEST_LOOP(versions_rise_without_a_sound_record_and_no_other_file_is_touched, rig_has_gpu() ? 0 : 7)
{
	static const char *const faults[] = {
		"echo 1x >$file",
		": >$file",
		"echo 99999999999999999999 >$file",
		"ln -sf work/precious $file",
		"ln -f precious $file",
		"rm -f $file && mkfifo $file",
		"rm -f $file && mkdir $file",
	};
	uint64_t version;

	ck_assert_uint_eq(publish("a"), 1);
	rig_kill_daemon();
	shell_ok("echo precious >precious; file=$TCOPY_SOCKET.version; %s", faults[_i]);
	rig_capture_log();
	rig_restart(NULL);
	version = publish("a");
	ck_assert_uint_gt(version, 1);
	ck_assert_uint_eq(publish("a"), version + 1);
	ck_assert_contains(rig_log(), "socket.version");

	rig_restart(NULL);
	ck_assert_uint_gt(publish("a"), version + 1);
	ck_assert_str_eq(shell_ok("cat precious"), "precious\n");
}

ROOT_TEST(versions_rise_where_the_daemon_may_not_write_the_record)
{
	uint64_t version;

	ck_assert_uint_eq(publish("a"), 1);
	rig_capture_log();
	rig_admit_all_users();
	version = publish("a");
	ck_assert_uint_gt(version, 1);
	rig_restart(NULL);
	ck_assert_uint_gt(publish("a"), version);
	ck_assert_contains(rig_log(), "Permission denied");
}
