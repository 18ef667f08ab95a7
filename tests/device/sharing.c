/* A GPU's memory in more than one process, and in more than one thread. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "tests/device/fixture.h"

static enum sharing sharing;

static struct memory allocate_and_send(int socket)
{
	struct memory_export export;
	struct memory memory;

	fixture_start();
	memory = fixture_allocate(1, sharing);
	fixture_write(memory.address + 256, "ping", 5);
	ck_assert_done(ops->export(&memory, true, &export, &error), error);
	peer_send(socket, &export);
	if (sharing == SHARING_VMM) {
		ck_assert_int_eq(fcntl(export.fd, F_GETFD), FD_CLOEXEC);
		ck_assert_int_eq(fcntl(memory.shared.fd, F_GETFD), FD_CLOEXEC);
		close(export.fd);
	}
	return memory;
}

static struct memory import_and_read(struct memory_export export, bool writable)
{
	struct memory memory;
	char word[5];

	fixture_start();
	ck_assert_done(ops->import(gpu, &export, writable, &memory, &error), error);
	ck_assert_int_eq(memory.shared.fd, -1);
	if (export.fd >= 0)
		ck_assert_int_eq(close(export.fd), 0);
	fixture_read(word, memory.address + 256, sizeof(word));
	ck_assert_str_eq(word, "ping");
	return memory;
}

static void answer(int socket)
{
	struct memory memory = import_and_read(peer_receive(socket), true);

	fixture_write(memory.address + 256, "pong", 5);
	ops->release(&memory);
}

TEST_LOOP(each_process_sees_what_the_other_wrote, ARRAY_SIZE(sharings))
{
	struct peer importer = peer_start(answer);
	struct memory memory;
	char word[5];

	sharing = sharings[_i];
	memory = allocate_and_send(importer.socket);
	ck_assert_int_eq(peer_wait(importer), 0);
	fixture_read(word, memory.address + 256, sizeof(word));
	ck_assert_str_eq(word, "pong");
	ops->release(&memory);
}

static void export_and_die(int socket)
{
	allocate_and_send(socket);
	raise(SIGKILL);
}

TEST(a_descriptor_outlives_its_killed_exporter)
{
	struct memory_export export;
	struct memory memory;
	struct peer exporter;

	sharing = SHARING_VMM;
	exporter = peer_start(export_and_die);
	export = peer_receive(exporter.socket);
	ck_assert_int_eq(peer_wait(exporter), SIGKILL);
	memory = import_and_read(export, false);
	ops->release(&memory);
}

TEST_LOOP(committed_memory_is_zero_and_zeroing_is_exact, ARRAY_SIZE(sharings))
{
	struct memory memory;
	char word[6];

	fixture_start();
	memory = fixture_allocate(4 * MIB, sharings[_i]);
	ck_assert_done(ops->commit(stream, memory.address, 4 * MIB, &error), error);
	ck_assert(fixture_holds(memory.address, 0, 4 * MIB));

	fixture_write(memory.address, "abcde", 6);
	ck_assert_done(ops->zero(stream, memory.address + 1, 3, &error), error);
	fixture_read(word, memory.address, sizeof(word));
	ck_assert_mem_eq(word, "a\0\0\0e", sizeof(word));
	ops->release(&memory);
}

TEST(quiesce_waits_for_every_stream)
{
	struct stream *other;
	struct memory memory;

	fixture_start();
	memory = fixture_allocate(1, SHARING_AUTO);
	fixture_write(memory.address, "abcd", 4);
	ck_assert_done(ops->stream_new(gpu, &other, &error), error);
	ck_assert_done(ops->zero(other, memory.address, 4, &error), error);
	ck_assert_done(ops->quiesce(gpu, &error), error);
	ck_assert(fixture_holds(memory.address, 0, 4));
	ops->stream_free(other);
	ops->release(&memory);
}

TEST_LOOP(a_full_gpu_says_what_was_needed_and_what_is_free, ARRAY_SIZE(sharings))
{
	struct memory memory;

	fixture_probe();
	ck_assert_int_lt(ops->allocate(gpu, 1000 * GIB, sharings[_i], &memory, &error), 0);
	ck_assert_int_eq(error.code, ERROR_OUT_OF_MEMORY);
	ck_assert_contains(error.message, "cuda:0");
	ck_assert_contains(error.message, text_size(1000 * GIB).chars);
	ck_assert_contains(error.message, " free");
	ck_assert(!gpu->lost);
}

TEST(what_is_not_gpu_memory_is_refused)
{
	struct memory_export export = { SHARING_VMM, 2 * MIB, open("/dev/null", O_RDWR), { 0 } };
	struct memory memory;

	fixture_probe();
	ck_assert_int_lt(ops->import(gpu, &export, true, &memory, &error), 0);
	ck_assert_contains(error.message, "cuMemImportFromShareableHandle failed on cuda:0");
	close(export.fd);

	export = (struct memory_export){ SHARING_IPC, 2 * MIB, -1, { 0 } };
	ck_assert_int_lt(ops->import(gpu, &export, true, &memory, &error), 0);
	ck_assert_contains(error.message, "cuIpcOpenMemHandle failed on cuda:0");

	ck_assert_int_lt(ops->allocate(gpu, 2 * MIB, SHARING_MEMFD, &memory, &error), 0);
	ck_assert_contains(error.message, "cuda:0 cannot share memory by memfd");
}

static void *use_the_gpu(void *result)
{
	struct stream *mine;
	struct memory memory;

	if (ops->stream_new(gpu, &mine, result) < 0)
		return NULL;
	if (ops->allocate(gpu, gpu->granularity, SHARING_AUTO, &memory, result) == 0) {
		ops->commit(mine, memory.address, gpu->granularity, result);
		ops->synchronise(mine, result);
		ops->release(&memory);
	}
	ops->stream_free(mine);
	return NULL;
}

TEST(threads_may_race_to_be_the_first_user)
{
	struct error results[8] = { 0 };
	pthread_t threads[ARRAY_SIZE(results)];

	fixture_probe();
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, use_the_gpu, &results[i]), 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], NULL);
		ck_assert_msg(results[i].code == ERROR_NONE, "%s", results[i].message);
	}
}
