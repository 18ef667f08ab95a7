/* That the stand-in catches what it claims to. Other tests are worth no more than this. */
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/device/direct.h"

#define NOBODY 65534

static void read_on_the_host(int socket UNUSED)
{
	const volatile char *byte = (const char *)enter_and_allocate();

	expect_to_crash();
	_exit(*byte);
}

TEST(a_gpu_address_faults_on_the_host)
{
	ck_assert_int_eq(WTERMSIG(peer_wait(peer_start(read_on_the_host))), SIGSEGV);
}

static void leak(int socket UNUSED)
{
	enter_and_allocate();
}

TEST(a_leak_fails_its_process)
{
	ck_assert_int_eq(WEXITSTATUS(peer_wait(peer_start(leak))), 70);
}

TEST(calls_need_an_initialised_driver_and_a_current_context)
{
	CUdeviceptr address;

	ck_assert_int_eq(cuMemAlloc(&address, 1), CUDA_ERROR_NOT_INITIALIZED);
	ck_assert_cuda(cuInit(0));
	ck_assert_int_eq(cuMemAlloc(&address, 1), CUDA_ERROR_INVALID_CONTEXT);
	enter(0);
	ck_assert_cuda(cuDevicePrimaryCtxRelease(0));
	ck_assert_int_eq(cuMemAlloc(&address, 1), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

TEST_LOOP(without_a_wait_only_the_eager_order_has_replaced_the_poison, 2)
{
	CUdeviceptr address;
	CUstream queue;

	setenv("STANDIN_ORDER", _i ? "eager" : "late", 1);
	address = enter_and_allocate();
	ck_assert_cuda(cuStreamCreate(&queue, CU_STREAM_NON_BLOCKING));
	ck_assert_cuda(cuMemsetD8Async(address, 7, 1, queue));
	ck_assert_uint_eq(first_byte(address), _i ? 7 : POISON);
	ck_assert_cuda(cuStreamSynchronize(queue));
	ck_assert_uint_eq(first_byte(address), 7);
	ck_assert_uint_eq(first_byte(address + 1), POISON);

	ck_assert_cuda(cuStreamDestroy(queue));
	ck_assert_int_eq(cuStreamSynchronize(queue), CUDA_ERROR_INVALID_HANDLE);
	ck_assert_cuda(cuMemFree(address));
}

TEST(in_random_order_either_stream_may_win)
{
	bool won[2] = { false, false };
	CUdeviceptr address;
	CUstream queues[2];

	setenv("STANDIN_ORDER", "random", 1);
	address = enter_and_allocate();
	for (int i = 0; i < 2; i++)
		ck_assert_cuda(cuStreamCreate(&queues[i], CU_STREAM_NON_BLOCKING));
	for (int round = 0; round < 200; round++) {
		for (uint8_t i = 0; i < 2; i++)
			ck_assert_cuda(cuMemsetD8Async(address, i, 1, queues[i]));
		ck_assert_cuda(cuCtxSynchronize());
		won[first_byte(address)] = true;
	}
	ck_assert(won[0] && won[1]);

	for (int i = 0; i < 2; i++)
		ck_assert_cuda(cuStreamDestroy(queues[i]));
	ck_assert_cuda(cuMemFree(address));
}

TEST(freeing_memory_under_queued_work_is_fatal)
{
	CUdeviceptr address = enter_and_allocate();

	ck_assert_cuda(cuMemsetD8(address, 0, 1));
	ck_assert_cuda(cuMemFree(address));
	ck_assert_int_eq(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
	ck_assert_int_eq(cuMemAlloc(&address, 1), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static const struct {
	uint64_t dst_offset;
	CUmemAccess_flags access;
	CUresult result;
} kernel_mistakes[] = {
	{ 2 * MIB - 4, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_ILLEGAL_ADDRESS },
	{ 66, CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_MISALIGNED_ADDRESS },
	{ 64, CU_MEM_ACCESS_FLAGS_PROT_READ, CUDA_ERROR_ILLEGAL_ADDRESS },
	{ 64, CU_MEM_ACCESS_FLAGS_PROT_NONE, CUDA_ERROR_ILLEGAL_ADDRESS },
};

TEST_LOOP(a_bad_access_in_a_kernel_is_fatal, ARRAY_SIZE(kernel_mistakes))
{
	CUmemAccessDesc access = { vmm_properties.location, kernel_mistakes[_i].access };
	struct memory memory;

	fixture_probe();
	memory = fixture_allocate(2 * MIB, SHARING_VMM);
	enter(0);
	ck_assert_cuda(cuMemSetAccess(memory.address, 2 * MIB, &access, 1));
	launch_copy(memory.address + kernel_mistakes[_i].dst_offset, memory.address);
	ck_assert_int_eq(cuCtxSynchronize(), kernel_mistakes[_i].result);
}

TEST(vmm_keeps_to_its_rules)
{
	CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
	CUmemGenericAllocationHandle handle, imported;
	CUdeviceptr address;
	int fd;

	enter(0);
	ck_assert(cuMemCreate(&handle, 3 * MIB, &vmm_properties, 0) != CUDA_SUCCESS);
	ck_assert_cuda(cuMemCreate(&handle, 4 * MIB, &vmm_properties, 0));
	ck_assert_cuda(cuMemExportToShareableHandle(&fd, handle, type, 0));
	ck_assert(cuMemImportFromShareableHandle(&imported, &fd, type) != CUDA_SUCCESS);
	ck_assert_cuda(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)fd, type));
	ck_assert(cuMemExportToShareableHandle(&fd, imported, type, 0) != CUDA_SUCCESS);

	ck_assert_cuda(cuMemAddressReserve(&address, 4 * MIB, 0, 0, 0));
	ck_assert(cuMemMap(address, 2 * MIB, 2 * MIB, handle, 0) != CUDA_SUCCESS);
	ck_assert_cuda(cuMemMap(address, 4 * MIB, 0, handle, 0));
	ck_assert(cuMemsetD8(address, 0, 1) != CUDA_SUCCESS);
	ck_assert(cuIpcGetMemHandle(&(CUipcMemHandle){ 0 }, address) != CUDA_SUCCESS);
	ck_assert(cuMemUnmap(address, 2 * MIB) != CUDA_SUCCESS);
	ck_assert(cuMemAddressFree(address, 4 * MIB) != CUDA_SUCCESS);

	ck_assert_cuda(cuMemUnmap(address, 4 * MIB));
	ck_assert_cuda(cuMemAddressFree(address, 4 * MIB));
	ck_assert_cuda(cuMemRelease(imported));
	ck_assert_cuda(cuMemRelease(handle));
	ck_assert(cuMemRelease(handle) != CUDA_SUCCESS);
}

/* Sends an IPC handle and its own address for it, and frees the memory when told to. */
static void lend(int socket)
{
	CUdeviceptr address = enter_and_allocate();
	CUipcMemHandle handle;

	ck_assert_cuda(cuMemsetD8(address, 7, 1));
	ck_assert_cuda(cuCtxSynchronize());
	ck_assert_cuda(cuIpcGetMemHandle(&handle, address + 512));
	ck_assert(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) !=
	          CUDA_SUCCESS);
	ck_assert_int_eq(write(socket, &handle, sizeof(handle)), sizeof(handle));
	ck_assert_int_eq(write(socket, &address, sizeof(address)), sizeof(address));

	peer_await_signal(socket);
	expect_to_crash();
	ck_assert_cuda(cuMemFree(address));
}

TEST_LOOP(ipc_memory_may_be_freed_only_after_the_last_close, 2)
{
	struct peer lender = peer_start(lend);
	CUdeviceptr address, again, theirs;
	CUipcMemHandle handle;
	bool was_root = geteuid() == 0;

	ck_assert_int_eq(read(lender.socket, &handle, sizeof(handle)), sizeof(handle));
	ck_assert_int_eq(read(lender.socket, &theirs, sizeof(theirs)), sizeof(theirs));
	enter(0);
	ck_assert(!was_root || seteuid(NOBODY) == 0);
	ck_assert_cuda(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
	ck_assert(!was_root || seteuid(0) == 0);
	ck_assert_cuda(cuIpcOpenMemHandle(&again, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
	ck_assert(address == again && address != theirs);
	ck_assert_uint_eq(first_byte(address), 7);

	for (int i = 0; i <= _i; i++)
		ck_assert_cuda(cuIpcCloseMemHandle(address));
	peer_signal(lender.socket);
	ck_assert_int_eq(peer_wait(lender), _i ? 0 : SIGABRT);
	ck_assert_int_eq(cuIpcCloseMemHandle(address) == CUDA_SUCCESS, !_i);
	ck_assert(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) !=
	          CUDA_SUCCESS);
}

TEST(the_counts_file_is_current_between_calls)
{
	char path[] = "/tmp/tcopy-counts-XXXXXX";
	int fd = mkstemp(path);
	char text[1024] = "";
	CUdeviceptr address;

	ck_assert_int_ge(fd, 0);
	setenv("STANDIN_COUNTS", path, 1);
	for (int i = 0; i < 12; i++) {
		address = enter_and_allocate();
		ck_assert_cuda(cuMemFree(address));
	}
	ck_assert_int_gt(read(fd, text, sizeof(text) - 1), 0);
	unlink(path);
	close(fd);
	ck_assert_contains(text, "\ncuMemAlloc 12\n");
	ck_assert_contains(text, "\ndevice_bytes_peak 2097152\n");
}

TEST(memory_registered_without_the_portable_flag_serves_one_gpu)
{
	static char bytes[64];
	CUdeviceptr address;

	enter(1);
	ck_assert_cuda(cuMemHostRegister(bytes, sizeof(bytes), 0));
	address = enter_and_allocate();
	ck_assert_int_eq(cuMemcpyHtoD(address, bytes, sizeof(bytes)), CUDA_ERROR_INVALID_VALUE);
	ck_assert_cuda(cuMemHostUnregister(bytes));
	ck_assert_cuda(cuMemFree(address));
}

TEST_LOOP(a_hold_stops_its_own_stream_only_in_every_order, 3)
{
	static const char *const orders[] = { "eager", "late", "random" };
	CUdeviceptr address;
	CUstream held;

	setenv("STANDIN_ORDER", orders[_i], 1);
	address = enter_and_allocate();
	ck_assert_cuda(cuStreamCreate(&held, CU_STREAM_NON_BLOCKING));
	standin_hold(held);
	ck_assert_cuda(cuMemsetD8Async(address, 7, 1, held));
	for (int i = 0; i < 100; i++)
		ck_assert_uint_eq(first_byte(address), POISON);

	standin_release(held);
	ck_assert_cuda(cuStreamSynchronize(held));
	ck_assert_uint_eq(first_byte(address), 7);
	ck_assert_cuda(cuStreamDestroy(held));
	ck_assert_cuda(cuMemFree(address));
}

static bool is_rdma_capable(CUmemGenericAllocationHandle handle)
{
	CUmemAllocationProp found;

	ck_assert_cuda(cuMemGetAllocationPropertiesFromHandle(&found, handle));
	return found.allocFlags.gpuDirectRDMACapable;
}

TEST_LOOP(every_handle_of_an_allocation_reports_its_rdma_flag, 2)
{
	CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
	CUmemGenericAllocationHandle handle, imported, retained;
	CUmemAllocationProp wanted = vmm_properties;
	CUdeviceptr address;
	int fd;

	enter(0);
	wanted.allocFlags.gpuDirectRDMACapable = (unsigned char)_i;
	ck_assert_cuda(cuMemCreate(&handle, 2 * MIB, &wanted, 0));
	ck_assert_int_eq(is_rdma_capable(handle), _i);
	ck_assert_cuda(cuMemExportToShareableHandle(&fd, handle, type, 0));
	ck_assert_cuda(cuMemImportFromShareableHandle(&imported, (void *)(intptr_t)fd, type));
	ck_assert_int_eq(is_rdma_capable(imported), _i);
	address = map_handle(imported);
	ck_assert_cuda(cuMemRetainAllocationHandle(&retained, (void *)address));
	ck_assert_int_eq(is_rdma_capable(retained), _i);

	unmap_and_free(address);
	ck_assert_cuda(cuMemRelease(retained));
	ck_assert_cuda(cuMemRelease(handle));
}

TEST_LOOP(the_rdma_flag_needs_the_devices_support, 2)
{
	CUmemAllocationProp wanted = vmm_properties;
	CUmemGenericAllocationHandle handle = 0;
	int supported;

	setenv("STANDIN_RDMA", _i ? "1" : "0", 1);
	enter(0);
	ck_assert_cuda(cuDeviceGetAttribute(
		&supported, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0));
	ck_assert_int_eq(supported, _i);
	wanted.allocFlags.gpuDirectRDMACapable = 1;
	ck_assert_int_eq(cuMemCreate(&handle, 2 * MIB, &wanted, 0) == CUDA_SUCCESS, _i);
	ck_assert_int_eq(cuMemRelease(handle) == CUDA_SUCCESS, _i);
}
