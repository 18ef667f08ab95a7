#include "tests/device/direct.h"

#include <signal.h>
#include <sys/resource.h>

#include "src/device/cuda/kernels.h"

const CUmemAllocationProp vmm_properties = {
	.type = CU_MEM_ALLOCATION_TYPE_PINNED,
	.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
	.location.type = CU_MEM_LOCATION_TYPE_DEVICE,
};

CUcontext enter(int ordinal)
{
	CUcontext context;

	ck_assert_cuda(cuInit(0));
	ck_assert_cuda(cuDevicePrimaryCtxRetain(&context, ordinal));
	ck_assert_cuda(cuCtxSetCurrent(context));
	return context;
}

CUdeviceptr enter_and_allocate(void)
{
	CUdeviceptr address;

	enter(0);
	ck_assert_cuda(cuMemAlloc(&address, 2 * MIB));
	return address;
}

uint8_t first_byte(CUdeviceptr address)
{
	uint8_t byte;

	ck_assert_cuda(cuMemcpyDtoH(&byte, address, 1));
	return byte;
}

void expect_to_crash(void)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(SIGSEGV, SIG_DFL);
}

CUdeviceptr map_handle(CUmemGenericAllocationHandle handle)
{
	CUmemAccessDesc access = { vmm_properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUdeviceptr address;

	ck_assert_cuda(cuMemAddressReserve(&address, 2 * MIB, 0, 0, 0));
	ck_assert_cuda(cuMemMap(address, 2 * MIB, 0, handle, 0));
	ck_assert_cuda(cuMemSetAccess(address, 2 * MIB, &access, 1));
	ck_assert_cuda(cuMemRelease(handle));
	return address;
}

void unmap_and_free(CUdeviceptr address)
{
	ck_assert_cuda(cuMemUnmap(address, 2 * MIB));
	ck_assert_cuda(cuMemAddressFree(address, 2 * MIB));
}

void launch_copy(CUdeviceptr dst, CUdeviceptr src)
{
	struct kernel_arguments arguments = {
		.dst = dst,
		.src = src,
		.n_packets = 2,
		.rank = 1,
		.dimensions = { { 4, 4, 2, 1, 1 } },
	};
	CUfunction function;
	CUmodule module;

	ck_assert_cuda(cuModuleLoadData(&module, cuda_fatbin));
	ck_assert_cuda(
		cuModuleGetFunction(&function, module, KERNEL_NAME(strided, UINT32, UINT32)));
	ck_assert_cuda(cuLaunchKernel(function, 1, 1, 1, KERNEL_THREADS, 1, 1, 0, NULL,
	                              (void *[]){ &arguments }, NULL));
}
