/* tcopyd's start and end, and finding it. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static void assert_daemon_fails(const char *arguments, int status, const char *cause)
{
	const struct outcome *outcome = shell("CUDA_VISIBLE_DEVICES= tcopyd %s", arguments);

	ck_assert_contains(outcome->err, cause);
	ck_assert_int_eq(outcome->status, status);
}

HOST_TEST(a_second_daemon_is_refused_and_the_first_goes_on)
{
	assert_daemon_fails("", 1, "another daemon is already running");
	shell_ok("rm \"$TCOPY_SOCKET.lock\"");
	assert_daemon_fails("", 1, "another daemon is already running");
	tcopy_disconnect(rig_connect());
}

HOST_TEST(a_file_in_the_sockets_place_is_left_alone)
{
	shell_ok("echo precious >file");
	assert_daemon_fails("--socket file", 1, "is not a socket");
	ck_assert_str_eq(shell_ok("ls; cat file"), "file\nprecious\n");
}

TEST(a_killed_daemon_is_an_error_and_its_stale_socket_is_replaced)
{
	tcopy_tensor tensor = rig_create_on(rig.client, "cpu", TCOPY_UINT8, SHAPE(3), NULL);
	tcopy_mapping *mapping;
	tcopy_client *client;

	rig_write(rig.client, tensor, "abc");
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	rig_kill_daemon();
	ck_assert_refused(tcopy_copy(rig.client, tensor, tensor, NULL), TCOPY_ERROR_DISCONNECTED,
	                  "lost the daemon");
	ck_assert_refused(tcopy_connect(NULL, &client), TCOPY_ERROR_DISCONNECTED, rig.socket);
	ck_assert_contains(tcopy_last_error(), "start tcopyd");

	ck_assert_int_eq(access(rig.socket, F_OK), 0);
	rig_restart(NULL);
	ck_assert_bytes(tcopy_mapping_data(mapping), "abc", 3);
	ck_assert_uint_gt(rig_create(rig.client, TCOPY_UINT8, SHAPE(3)).id, tensor.id);
	tcopy_unmap(mapping);
}

HOST_TEST(the_socket_is_private_unless_told_otherwise)
{
	struct stat status;

	ck_assert(stat(rig.socket, &status) == 0 && (status.st_mode & 0777) == 0600);
	rig_restart(ARGUMENTS("--socket-mode", "660"));
	ck_assert(stat(rig.socket, &status) == 0 && (status.st_mode & 0777) == 0660);
}

HOST_TEST(a_client_finds_the_users_socket_when_none_is_chosen)
{
	shell_ok("ln -s \"$TCOPY_SOCKET\" tcopy.sock");
	ck_assert_contains(shell_ok("TCOPY_SOCKET= XDG_RUNTIME_DIR=$PWD tcopyctl status"),
	                   "work/tcopy.sock");
}

HOST_TEST(sizes_are_read_as_users_type_them)
{
	static const char *const spellings[] = { "cpu=1536M", "CPU = 1.5 GiB", "cpu=1.5gb",
		                                 "cpu=1610612736" };

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		rig_restart(ARGUMENTS("--memory-limit", spellings[i]));
		ck_assert_int_eq(rig_device_status("cpu", "bytes_limit"), 1536 * MIB);
	}
	rig_restart(ARGUMENTS("--memory-limit", "cpu=50%"));
	ck_assert_int_le(llabs(rig_device_status("cpu", "bytes_limit") -
	                       rig_device_status("cpu", "bytes_total") / 2),
	                 1);
}

HOST_TEST(wrong_usage_names_the_option_and_the_value)
{
	assert_daemon_fails("--memory-limit cpu=lots", 2,
	                    "--memory-limit: 'cpu=lots' is not DEVICE=SIZE");
	assert_daemon_fails("--memory-limit cpu=101%", 2, "'cpu=101%' is more than 100%");
	assert_daemon_fails("--memory-limit cpu=-1G", 2, "'cpu=-1G'");
	assert_daemon_fails("--memory-limit tpu=1G", 2, "unknown device 'tpu'");
	assert_daemon_fails("--threads 0", 2, "--threads: '0' is not a number from 1");
	assert_daemon_fails("--socket-mode 0680", 2, "octal");
	assert_daemon_fails("--cuda-sharing both", 2, "'both' is not auto, vmm or ipc");
	assert_daemon_fails("--log-level loud", 2, "'loud'");
	assert_daemon_fails("--fast", 2, "unknown option '--fast'");
	assert_daemon_fails("--no-supervize", 2, "did you mean '--no-supervise'?");
	assert_daemon_fails("--detach --no-supervise", 2, "does not go with");
	assert_daemon_fails("--socket", 2, "missing after '--socket'");
	assert_daemon_fails("--socket s --memory-limit cuda=1G", 1, "the daemon has no GPU");
	assert_daemon_fails("--socket $(printf %0200d 0)", 1, "200 bytes, but the limit is 107");
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(a_daemon_without_descriptors_says_so_and_recovers)
{
	struct rlimit limit;
	tcopy_tensor tensor;

	ck_assert_int_eq(prlimit(rig.daemon, RLIMIT_NOFILE, NULL, &limit), 0);
	ck_assert_int_eq(
		prlimit(rig.daemon, RLIMIT_NOFILE, &(struct rlimit){ 3, limit.rlim_max }, NULL), 0);
	ck_assert_refused(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), NULL, &tensor),
	                  TCOPY_ERROR_LIMIT,
	                  "the daemon cannot make a segment: the descriptor limit of 3");
	ck_assert_int_eq(prlimit(rig.daemon, RLIMIT_NOFILE, &limit, NULL), 0);
	ck_assert_ok(tcopy_create(rig.client, TCOPY_INT8, SHAPE(1), NULL, &tensor));
}
