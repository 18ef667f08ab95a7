/* What a container changes. These tests run only where this process may make namespaces. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC)
#define CONTAINER_TEST(name) TEST_LOOP(name, !rig_has_gpu() && may_make_namespaces())

static bool isolate(int namespaces)
{
	return unshare(namespaces) == 0 && mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
}

static bool may_make_namespaces(void)
{
	pid_t child = fork();
	int status = -1;

	if (child == 0)
		_exit(!isolate(NAMESPACES));
	waitpid(child, &status, 0);
	return status == 0;
}

static void fill_and_publish(void)
{
	tcopy_client *client = rig_connect();
	tcopy_tensor tensor = rig_create(client, TCOPY_UINT8, SHAPE(256 * MIB));
	tcopy_mapping *mapping;

	ck_assert_int_eq(getpid(), 1);
	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	memset(tcopy_mapping_data(mapping), 7, 256 * MIB);
	rig_publish(client, "a", rig_view(client, tensor, SHAPE(1), NULL, 256 * MIB - 1));
	rig_create(client, TCOPY_UINT8, SHAPE(MIB));
	rig_checkpoint();
}

static void run_a_container(tcopy_client *client)
{
	pid_t first;

	tcopy_disconnect(client);
	rig.client = NULL;
	ck_assert(isolate(NAMESPACES) && mount("shm", "/dev/shm", "tmpfs", 0, "size=64m") == 0);
	first = fork();
	if (first == 0) {
		ck_assert_int_eq(mount("proc", "/proc", "proc", 0, NULL), 0);
		fill_and_publish();
		_exit(EXIT_SUCCESS);
	}
	rig_join(first);
}

CONTAINER_TEST(a_client_in_a_container_needs_only_the_socket)
{
	pid_t container = rig_spawn(run_a_container);

	rig_await_checkpoint();
	rig_check_mapped(rig.client, rig_open(rig.client, "a", false), "\7", 1);
	ck_assert_int_eq(rig_bytes_used(), 257 * MIB);
	rig_resume();
	rig_join(container);
	ck_assert_soon(rig_bytes_used() == 256 * MIB);
}

/* The daemon sees these files in place of the cgroups', of either version. */
static int64_t default_limit_under(int64_t n_bytes)
{
	shell_ok("cd /sys/fs/cgroup && mkdir -p memory && echo %lld | tee memory.max "
	         ">memory/memory.limit_in_bytes",
	         (long long)n_bytes);
	rig.has_default_limit = true;
	rig_restart(NULL);
	return rig_device_status("cpu", "bytes_limit");
}

CONTAINER_TEST(the_default_limit_leaves_room_in_the_cgroup)
{
	int64_t n_total = rig_device_status("cpu", "bytes_total");
	tcopy_tensor tensor;

	ck_assert(isolate(CLONE_NEWNS) && mount("limits", "/sys/fs/cgroup", "tmpfs", 0, NULL) == 0);
	ck_assert_int_eq(default_limit_under(20 * GIB), MIN(n_total, (int64_t)(18 * GIB)));
	ck_assert_int_eq(default_limit_under(64 * MIB), 56 * MIB);
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(56 * MIB + 1), NULL, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "of the 56.0 MiB limit");
}
