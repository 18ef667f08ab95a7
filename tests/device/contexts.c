/* What a context costs on the stand-in, and what is counted. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/device/direct.h"

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static size_t free_mib(void)
{
	size_t n_free, n_total;

	ck_assert_cuda(cuMemGetInfo(&n_free, &n_total));
	return n_free / MIB;
}

TEST(a_context_takes_memory_beside_what_other_programs_hold)
{
	char path[] = "/tmp/tcopy-taken-XXXXXX";
	CUdeviceptr address;
	CUcontext context;

	close(mkstemp(path));
	setenv("STANDIN_TAKEN", path, 1);
	setenv("STANDIN_MEMORY_MIB", "1000", 1);
	setenv("STANDIN_CONTEXT_MIB", "300", 1);
	setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
	write_file(path, "100 701\n");
	enter(1);
	ck_assert_uint_eq(free_mib(), 600);
	ck_assert_int_eq(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_OUT_OF_MEMORY);
	ck_assert_uint_eq(standin_count("contexts"), 1);

	write_file(path, "100 700\n");
	enter(0);
	ck_assert_int_eq(cuMemAlloc(&address, 1), CUDA_ERROR_OUT_OF_MEMORY);
	write_file(path, "0 99999\n");
	ck_assert_uint_eq(free_mib(), 0);
	write_file(path, "99999\n");
	ck_assert_uint_eq(free_mib(), 700);

	unlink(path);
	address = enter_and_allocate();
	ck_assert_uint_eq(free_mib(), 698);
	ck_assert_cuda(cuMemFree(address));
}

static void make_a_context(int socket UNUSED)
{
	enter(1);
}

TEST(each_context_made_is_counted_and_logged)
{
	char path[] = "/tmp/tcopy-contexts-XXXXXX";
	int fd = mkstemp(path);
	char found[128] = "", expected[128];
	struct peer other;

	setenv("STANDIN_CONTEXT_LOG", path, 1);
	setenv("CUDA_VISIBLE_DEVICES", "1,0", 1);
	other = peer_start(make_a_context);
	ck_assert_int_eq(peer_wait(other), 0);
	enter(0);
	enter(0);
	ck_assert_uint_eq(standin_count("contexts"), 1);
	for (int i = 0; i < 2; i++)
		ck_assert_cuda(cuDevicePrimaryCtxRelease(0));
	enter(0);
	ck_assert_uint_eq(standin_count("contexts"), 2);

	ck_assert_int_gt(read(fd, found, sizeof(found) - 1), 0);
	unlink(path);
	close(fd);
	snprintf(expected, sizeof(expected), "%d 0\n%d 1\n%d 1\n", other.pid, getpid(), getpid());
	ck_assert_str_eq(found, expected);
}

static void *enter_first_gpu(void *unused UNUSED)
{
	return enter(0);
}

static void call_beside_a_context_that_takes_a_day(int socket UNUSED)
{
	pthread_t thread;
	int n_devices;

	setenv("STANDIN_CONTEXT_MS", "86400000", 1);
	ck_assert_int_eq(pthread_create(&thread, NULL, enter_first_gpu, NULL), 0);
	while (standin_count("cuDevicePrimaryCtxRetain") == 0)
		sched_yield();
	ck_assert_cuda(cuDeviceGetCount(&n_devices));
	ck_assert_uint_eq(standin_count("contexts"), 0);
	_exit(0);
}

TEST(other_threads_go_on_while_a_context_is_made)
{
	ck_assert_int_eq(peer_wait(peer_start(call_beside_a_context_that_takes_a_day)), 0);
}

TEST(two_threads_that_want_a_slow_context_get_one)
{
	pthread_t thread;

	setenv("STANDIN_CONTEXT_MS", "50", 1);
	ck_assert_int_eq(pthread_create(&thread, NULL, enter_first_gpu, NULL), 0);
	enter(0);
	pthread_join(thread, NULL);
	ck_assert_uint_eq(standin_count("contexts"), 1);
}

TEST(calls_are_counted_by_process_and_by_thread)
{
	pthread_t thread;

	ck_assert_cuda(cuInit(0));
	ck_assert_int_eq(pthread_create(&thread, NULL, enter_first_gpu, NULL), 0);
	pthread_join(thread, NULL);
	ck_assert_uint_eq(standin_count("calls"), 4);
	ck_assert_uint_eq(standin_count("calls_by_this_thread"), 1);
}
