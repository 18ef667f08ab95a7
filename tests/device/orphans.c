/* That the stand-in's work can outlive its process, in a child that the process forked. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/device/direct.h"

static CUdeviceptr enter_and_import(int socket)
{
	struct memory_export export = peer_receive(socket);
	struct memory memory;

	fixture_probe();
	ck_assert_done(ops->import(gpu, &export, true, &memory, &error), error);
	enter(0);
	return memory.address;
}

static struct memory allocate_and_send(int socket, enum sharing sharing)
{
	struct memory_export export;
	struct memory memory;

	fixture_probe();
	memory = fixture_allocate(2 * MIB, sharing);
	ck_assert_done(ops->export(&memory, true, &export, &error), error);
	peer_send(socket, &export);
	enter(0);
	return memory;
}

/* Dies with its work held. Its child runs the work when told to, and stays until the hang-up. */
static void leave_work_behind(int socket)
{
	CUdeviceptr address = enter_and_import(socket);

	standin_hold(NULL);
	ck_assert_cuda(cuMemsetD8(address, 7, 8));
	ck_assert_cuda(cuMemcpyDtoDAsync(address + 8, address, 8, NULL));
	launch_copy(address + 16, address + 8);
	if (fork() > 0)
		raise(SIGKILL);

	peer_await_signal(socket);
	standin_run_orphaned_work();
	peer_signal(socket);
	_exit((int)read(socket, &(char){ 0 }, 1));
}

static void await_death(struct peer peer)
{
	int status;

	ck_assert_int_eq(waitpid(peer.pid, &status, 0), peer.pid);
	ck_assert_int_eq(status, SIGKILL);
}

TEST_LOOP(a_dead_importers_work_lands_in_the_exporters_memory, 2)
{
	struct peer importer = peer_start(leave_work_behind);
	struct memory memory = allocate_and_send(importer.socket, sharings[_i]);

	await_death(importer);
	ck_assert_uint_eq(first_byte(memory.address), POISON);
	peer_signal(importer.socket);
	peer_await_signal(importer.socket);
	for (size_t offset = 0; offset < 24; offset++)
		ck_assert_uint_eq(first_byte(memory.address + offset), 7);

	ops->release(&memory);
	close(importer.socket);
}

TEST_LOOP(memory_freed_under_orphaned_work_is_not_given_out_again, 2)
{
	struct peer importer = peer_start(leave_work_behind);
	struct memory memory = allocate_and_send(importer.socket, sharings[_i]);

	await_death(importer);
	ops->release(&memory);
	memory = fixture_allocate(2 * MIB, sharings[_i]);
	peer_signal(importer.socket);
	peer_await_signal(importer.socket);
	ck_assert_uint_eq(first_byte(memory.address), POISON);

	ops->release(&memory);
	close(importer.socket);
}

static void expect_no_gpu_memory(int socket UNUSED)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];

	standin_run_orphaned_work();
	while (fgets(line, sizeof(line), maps))
		ck_assert_msg(!strstr(line, "SYSV") && !strstr(line, "memfd:standin"), "%s", line);
	_exit(0);
}

TEST_LOOP(a_child_inherits_no_memory_whose_work_is_over, 2)
{
	struct memory memory;

	fixture_probe();
	memory = fixture_allocate(2 * MIB, sharings[_i]);
	enter(0);
	ck_assert_cuda(cuMemsetD8(memory.address, 7, 1));
	ck_assert_cuda(cuCtxSynchronize());
	ck_assert_int_eq(peer_wait(peer_start(expect_no_gpu_memory)), 0);
	ops->release(&memory);
}
