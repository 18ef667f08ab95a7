/* A program's own memory and streams, made here by calling the driver as that program would. */
#include <pthread.h>
#include <sched.h>

#include "src/copy/execute.h"
#include "src/device/host/host.h"
#include "tests/device/buffer.h"
#include "tests/standin/standin.h"

#define ck_assert_cuda(call) ck_assert_int_eq(call, CUDA_SUCCESS)
#define ODD_BYTES 5000

static void enter(int ordinal)
{
	CUcontext context;

	ck_assert_cuda(cuInit(0));
	ck_assert_cuda(cuDevicePrimaryCtxRetain(&context, ordinal));
	ck_assert_cuda(cuCtxSetCurrent(context));
}

static CUdeviceptr allocate_on(int ordinal)
{
	CUdeviceptr address;

	enter(ordinal);
	ck_assert_cuda(cuMemAlloc(&address, ODD_BYTES));
	return address;
}

static void expect_refusal(int r, const char *words)
{
	ck_assert_int_lt(r, 0);
	ck_assert_contains(error.message, words);
}

TEST(a_pointer_on_another_device_is_refused_with_both_names)
{
	CUdeviceptr address = allocate_on(1);
	char byte = 0;

	fixture_probe();
	ck_assert_done(device_check_private(gpus[1], address + 8, ODD_BYTES - 8, &error), error);
	expect_refusal(device_check_private(gpus[1], address + 8, ODD_BYTES - 7, &error),
	               "ends after 4992");
	expect_refusal(device_check_private(gpus[0], address, 1, &error),
	               "said to be on cuda:0, but is on cuda:1");
	expect_refusal(device_check_private(host, address, 1, &error),
	               "said to be on cpu, but is on cuda:1");
	expect_refusal(device_check_private(gpus[0], (uintptr_t)&byte, 1, &error),
	               "said to be on cuda:0, but is on cpu");
	ck_assert_cuda(cuMemFree(address));
}

TEST(the_host_check_starts_no_driver_but_asks_one_that_another_library_started)
{
	CUdeviceptr address;
	char byte = 0;

	ck_assert_done(host_device_new(1, &host, &error), error);
	ck_assert_done(device_check_private(host, (uintptr_t)&byte, 1, &error), error);
	ck_assert_uint_eq(standin_count("cuInit"), 0);

	address = allocate_on(0);
	ck_assert_done(device_check_private(host, (uintptr_t)&byte, 1, &error), error);
	expect_refusal(device_check_private(host, address, 1, &error), "is on cuda:0");
	ck_assert_cuda(cuMemFree(address));
}

TEST(an_array_may_span_mappings_but_not_a_hole)
{
	CUmemAllocationProp properties = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
		                           .location.type = CU_MEM_LOCATION_TYPE_DEVICE };
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	enter(0);
	fixture_probe();
	ck_assert_cuda(cuMemAddressReserve(&address, 3 * GRANULARITY, 0, 0, 0));
	ck_assert_cuda(cuMemCreate(&handle, GRANULARITY, &properties, 0));
	for (size_t i = 0; i < 2; i++)
		ck_assert_cuda(cuMemMap(address + i * GRANULARITY, GRANULARITY, 0, handle, 0));

	ck_assert_done(device_check_private(gpu, address, 2 * GRANULARITY, &error), error);
	expect_refusal(device_check_private(gpu, address + 1, 2 * GRANULARITY, &error),
	               "ends after");

	for (size_t i = 0; i < 2; i++)
		ck_assert_cuda(cuMemUnmap(address + i * GRANULARITY, GRANULARITY));
	ck_assert_cuda(cuMemRelease(handle));
	ck_assert_cuda(cuMemAddressFree(address, 3 * GRANULARITY));
}

/* The peer is enabled by then, which must not be taken to cover this memory. */
static void expect_to_copy_but_not_to_lend(uintptr_t address, const char *reason)
{
	struct buffer private = { .memory = { .device = gpu, .address = address },
		                  .stream = stream };
	struct buffer near = buffer_new(PLACE_FIRST_IPC, 1);
	struct buffer far = buffer_new(PLACE_SECOND_IPC, 1);
	struct plan plans[] = { buffer_plan_bytes(&near, &far, 5),
		                buffer_plan_bytes(&private, &far, 5) };
	struct memory_export export;
	uintptr_t base;
	char word[5];

	expect_refusal(device_lend(gpu, address, &export, &base, &error), reason);
	ck_assert_contains(error.message, "tcopy_put");
	ck_assert_int_eq(error.code, ERROR_UNSUPPORTED);

	ck_assert_done(device_check_private(gpu, address, 5, &error), error);
	buffer_write(&far, "ping", 5);
	for (size_t i = 0; i < ARRAY_SIZE(plans); i++)
		ck_assert_done(execute_on_shared_streams(&plans[i], &error), error);
	buffer_read(&private, word, 5);
	ck_assert_str_eq(word, "ping");
	buffer_free(&near);
	buffer_free(&far);
}

TEST(memory_that_cannot_be_lent_says_why_and_still_copies)
{
	CUdeviceptr managed, pooled;
	struct memory mapped;

	enter(0);
	fixture_start();
	mapped = fixture_allocate(1, SHARING_VMM);
	ck_assert_cuda(cuMemAllocManaged(&managed, 64, CU_MEM_ATTACH_GLOBAL));
	ck_assert_cuda(cuMemAllocAsync(&pooled, 64, NULL));

	expect_to_copy_but_not_to_lend(managed, "managed");
	expect_to_copy_but_not_to_lend(pooled, "pool");
	expect_to_copy_but_not_to_lend(mapped.address + 8, "VMM");
	ck_assert_done(device_check_private(host, managed, 64, &error), error);

	ck_assert_cuda(cuMemFree(managed));
	ck_assert_cuda(cuMemFree(pooled));
	ops->release(&mapped);
}

static void borrow(int socket)
{
	struct memory_export export = peer_receive(socket);
	struct memory memory;

	fixture_start();
	export.n_bytes++;
	expect_refusal(ops->import(gpu, &export, true, &memory, &error), "allocation has 5000");
	export.n_bytes--;
	ck_assert_done(ops->import(gpu, &export, true, &memory, &error), error);
	expect_to_copy_but_not_to_lend(memory.address + 100, "imported");
	ops->release(&memory);
}

TEST(a_lent_allocation_opens_whole_and_no_larger)
{
	struct peer borrower = peer_start(borrow);
	CUdeviceptr address = allocate_on(0);
	struct memory_export export;
	uintptr_t base;

	fixture_start();
	expect_refusal(device_lend(gpus[1], address, &export, &base, &error), "but is on cuda:0");
	expect_refusal(device_lend(host, address, &export, &base, &error), "tcopy_put");
	ck_assert_done(device_lend(gpu, address + 100, &export, &base, &error), error);
	ck_assert_uint_eq(base, address);
	ck_assert_uint_eq(export.n_bytes, ODD_BYTES);

	peer_send(borrower.socket, &export);
	ck_assert_int_eq(peer_wait(borrower), 0);
	ck_assert(fixture_holds(address + 100, 'p', 1));
	ck_assert_cuda(cuMemFree(address));
}

static atomic_bool waited;

static void *wait_for_marker(void *marker)
{
	struct error own;

	waited = marker_wait(marker, &own) == 0;
	return NULL;
}

TEST_LOOP(a_marker_waits_on_any_thread_for_the_work_before_it, 4)
{
	CUstream streams[] = { NULL, STREAM_DEFAULT, STREAM_PER_THREAD, NULL };
	CUdeviceptr address = allocate_on(0);
	struct marker *marker;
	pthread_t thread;

	fixture_start();
	ck_assert_cuda(cuStreamCreate(&streams[3], CU_STREAM_NON_BLOCKING));
	standin_hold(streams[_i]);
	ck_assert_cuda(cuMemsetD8Async(address, 7, 64, streams[_i]));
	enter(1);
	ck_assert_done(marker_new(&cuda_backend, _i < 3 ? gpu : NULL, streams[_i], &marker, &error),
	               error);
	enter(0);

	ck_assert_int_eq(pthread_create(&thread, NULL, wait_for_marker, marker), 0);
	while (standin_count("cuEventSynchronize") == 0 && !waited)
		sched_yield();
	ck_assert(fixture_holds(address, POISON, 64));
	ck_assert(!waited);

	standin_release(streams[_i]);
	pthread_join(thread, NULL);
	ck_assert(waited);
	ck_assert(fixture_holds(address, 7, 64));
	marker_free(marker);
	ck_assert_cuda(cuStreamDestroy(streams[3]));
	ck_assert_cuda(cuMemFree(address));
}

TEST(a_default_stream_needs_a_gpu)
{
	struct marker *marker;

	expect_refusal(marker_new(&cuda_backend, NULL, STREAM_DEFAULT, &marker, &error),
	               "default stream");
}
