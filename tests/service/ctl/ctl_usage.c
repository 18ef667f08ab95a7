/* tcopyctl's command line, as people type it. */
#include "src/base/util.h"
#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

HOST_TEST(shapes_and_modes_are_read_in_their_usual_spellings)
{
	static const char *const spellings[][3] = {
		{ "--shape 2,3", "shape", "[2,3]" },
		{ "--shape=2,3", "shape", "[2,3]" },
		{ "--shape ' 2, 3 '", "shape", "[2,3]" },
		{ "--shape '[2, 3]'", "shape", "[2,3]" },
		{ "--shape '(2,)'", "shape", "[2]" },
		{ "--shape 10x0X10", "shape", "[10,0,10]" },
		{ "--shape ''", "shape", "[]" },
		{ "--shape '()' --strides '[]'", "shape", "[]" },
		{ "--shape 2x3 --strides 1,2", "strides", "[1,2]" },
		{ "--shape 1 --mode 640", "mode", "\"0640\"" },
		{ "--shape 1 --mode 0644", "mode", "\"0644\"" },
		{ "--shape 1 --mode 0o660", "mode", "\"0660\"" },
		{ "--shape 1 --dtype Torch.Int64 --device CPU", "dtype", "\"int64\"" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
		assert_json(
			shell_ok("tcopyctl create a %s && tcopyctl show a --json", spellings[i][0]),
			spellings[i][1], spellings[i][2]);
}

HOST_TEST(wrong_usage_exits_2_and_names_the_cause)
{
	static const char *const lines[][2] = {
		{ "frobnicate", "'frobnicate': unknown command" },
		{ "ls --colour", "--colour: unknown option" },
		{ "laod f a", "did you mean 'load'?" },
		{ "list", "did you mean 'ls'?" },
		{ "rm a", "did you mean 'delete'?" },
		{ "create a --shpae=2", "did you mean '--shape'?" },
		{ "wait a -timeout 1", "did you mean '--timeout'?" },
		{ "revoke", "either --gone or --pid" },
		{ "revoke --gone --pid 1", "either --gone or --pid" },
		{ "revoke --pid 0", "expected a process's id" },
		{ "ls --json=yes", "takes no value" },
		{ "ls --shape 2", "it has no option --shape" },
		{ "ls a b", "'b' is one too many" },
		{ "copy a", "Usage: tcopyctl copy SRC_REF DST_REF" },
		{ "delete", "missing" },
		{ "delete a --all", "'a' is one too many" },
		{ "create a", "it needs --shape" },
		{ "create a --shape", "it needs a value" },
		{ "create a --shape 2,,3", "expected whole numbers" },
		{ "create a --shape '2 3'", "expected whole numbers" },
		{ "create a --shape 1,000,000", "not thousands" },
		{ "create a --shape 0x10", "hexadecimal" },
		{ "create a --shape 2.5", "expected whole numbers" },
		{ "create a --shape 2x", "expected whole numbers" },
		{ "create a --shape '[2,3'", "expected whole numbers" },
		{ "create a --shape '[2]3'", "expected whole numbers" },
		{ "create a --shape 2,-1", "negative" },
		{ "create a --shape 9223372036854775808", "overflows 64 bits" },
		{ "create a --shape $(seq -s, 33)", "limit of 32" },
		{ "create a --shape 2,3 --strides 1", "rank 2, but --strides has 1" },
		{ "create a --shape 1 --mode 0", "nobody could open it" },
		{ "create a --shape 1 --mode 680", "octal" },
		{ "create a --shape 1 --mode 1777", "up to 0777" },
		{ "create a --shape 1 --dtype float", "unknown dtype" },
		{ "create a --shape 1 --sharing ipcx", "expected ipc" },
		{ "reinterpret a b --shape 1 --offset 1k", "whole number" },
		{ "wait a --newer-than -1", "expected a version" },
		{ "wait a --newer-than 1.5", "expected a version" },
		{ "wait a --newer-than ''", "expected a version" },
		{ "wait a --timeout -1", "expected a number of seconds" },
		{ "wait a --timeout nan", "expected a number of seconds" },
		{ "wait a --timeout 5m", "expected a number of seconds" },
		{ "load f a --if-version 18446744073709551616", "overflows 64 bits" },
		{ "load f a --if-version 0 --once", "does not go with" },
		{ "run", "missing" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		ctl_assert_fails(lines[i][0], 2, lines[i][1]);
	ck_assert_int_eq(shell("tcopyctl")->status, 2);
}

HOST_TEST(failures_exit_1_and_name_the_cause)
{
	ctl_assert_fails("create a --shape 4294967296,4294967296", 1, "overflows");
	ctl_assert_fails("create a --shape 1 --device tpu", 1, "unknown device 'tpu'");
	ctl_assert_fails("create a:b --shape 1", 1, "'a:b'");
	ctl_assert_fails("ls absent --json", 1, "'absent'");
	ctl_assert_fails("status > /dev/full", 1, "standard output: No space left");
	assert_json(shell_ok("tcopyctl status --json"), "storages", "0");
}

HOST_TEST(the_socket_option_goes_on_either_side_and_wins)
{
	shell_ok("TCOPY_SOCKET=absent.sock tcopyctl --socket %s ls", rig.socket);
	shell_ok("TCOPY_SOCKET=absent.sock tcopyctl ls --socket=%s", rig.socket);
	ctl_assert_fails("ls --socket absent.sock", 1, "absent.sock");
	ctl_assert_fails("ls --socket absent.sock", 1, "tcopyd");
}

HOST_TEST(help_and_version_need_no_daemon)
{
	const char *out;

	out = shell_ok("export TCOPY_SOCKET=absent.sock; "
	               "tcopyctl --help && tcopyctl copy --help && tcopyctl --version");
	ck_assert_contains(out, "run -- COMMAND...");
	ck_assert_contains(out, "--reshape");
	ck_assert_contains(out, "tcopyctl " PACKAGE_VERSION "\n");
	ck_assert_ptr_null(strstr(shell_ok("tcopyctl run --help"), "--socket"));
}
