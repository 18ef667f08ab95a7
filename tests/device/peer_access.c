/* That one of the stand-in's GPUs reaches the other's memory only as CUDA allows. */
#include "tests/device/direct.h"

TEST_LOOP(another_gpus_memory_needs_peer_access, 2)
{
	CUdeviceptr address;
	CUcontext owner;

	setenv("STANDIN_PEER", _i ? "1" : "0", 1);
	address = enter_and_allocate();
	ck_assert_cuda(cuCtxGetCurrent(&owner));
	enter(1);
	ck_assert(cuMemsetD8(address, 0, 1) != CUDA_SUCCESS);
	ck_assert_int_eq(cuCtxEnablePeerAccess(owner, 0) == CUDA_SUCCESS, _i);
	ck_assert_int_eq(cuMemsetD8(address, 0, 1) == CUDA_SUCCESS, _i);
	ck_assert_cuda(cuCtxSynchronize());
	ck_assert_cuda(cuMemFree(address));
}

/* A mapping of the first GPU's memory, which holds sevens. */
static CUdeviceptr enter_and_map(void)
{
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	enter(0);
	ck_assert_cuda(cuMemCreate(&handle, 2 * MIB, &vmm_properties, 0));
	address = map_handle(handle);
	ck_assert_cuda(cuMemsetD8(address, 7, 8));
	ck_assert_cuda(cuCtxSynchronize());
	return address;
}

static CUmemAccessDesc access_for(int ordinal, CUmemAccess_flags flags)
{
	return (CUmemAccessDesc){ { CU_MEM_LOCATION_TYPE_DEVICE, ordinal }, flags };
}

TEST(peer_access_between_contexts_does_not_cover_a_mapping)
{
	CUdeviceptr mapped = enter_and_map();
	CUcontext owner = enter(0);
	CUdeviceptr own;

	enter(1);
	ck_assert_cuda(cuCtxEnablePeerAccess(owner, 0));
	ck_assert_cuda(cuMemAlloc(&own, 8));
	ck_assert_int_eq(cuMemcpyDtoDAsync(own, mapped, 8, NULL), CUDA_ERROR_INVALID_VALUE);
	launch_copy(own, mapped);
	ck_assert_int_eq(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_LOOP(a_peer_with_no_context_yet_gets_just_the_access_that_is_set, 2)
{
	CUmemAccessDesc access = access_for(1, _i ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
	                                          : CU_MEM_ACCESS_FLAGS_PROT_READ);
	CUdeviceptr mapped = enter_and_map();
	CUdeviceptr own;

	ck_assert_cuda(cuMemSetAccess(mapped, 2 * MIB, &access, 1));
	ck_assert_uint_eq(standin_count("contexts"), 1);
	ck_assert_cuda(cuMemsetD8(mapped, 9, 1));
	ck_assert_cuda(cuCtxSynchronize());

	enter(1);
	ck_assert_cuda(cuMemAlloc(&own, 8));
	launch_copy(own, mapped);
	ck_assert_uint_eq(first_byte(own), 9);
	ck_assert_int_eq(cuMemsetD8(mapped, 0, 1) == CUDA_SUCCESS, _i);
	launch_copy(mapped, own);
	ck_assert_int_eq(cuCtxSynchronize(), _i ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS);
	if (_i) {
		ck_assert_cuda(cuMemFree(own));
		unmap_and_free(mapped);
	}
}

TEST(a_peers_access_covers_one_mapping_of_the_memory)
{
	CUmemAccessDesc access = access_for(1, CU_MEM_ACCESS_FLAGS_PROT_READ);
	CUdeviceptr first = enter_and_map();
	CUmemGenericAllocationHandle handle;
	CUdeviceptr second;

	ck_assert_cuda(cuMemSetAccess(first, 2 * MIB, &access, 1));
	ck_assert_cuda(cuMemRetainAllocationHandle(&handle, (void *)first));
	second = map_handle(handle);
	enter(1);
	ck_assert_uint_eq(first_byte(first), 7);
	ck_assert_int_eq(cuMemcpyDtoH(&(char){ 0 }, second, 1), CUDA_ERROR_INVALID_VALUE);
	unmap_and_free(first);
	unmap_and_free(second);
}

TEST(access_for_a_gpu_that_is_no_peer_is_refused_and_changes_nothing)
{
	CUmemAccessDesc both[] = { access_for(0, CU_MEM_ACCESS_FLAGS_PROT_NONE),
		                   access_for(1, CU_MEM_ACCESS_FLAGS_PROT_READ) };
	CUdeviceptr mapped;

	setenv("STANDIN_PEER", "0", 1);
	mapped = enter_and_map();
	ck_assert_int_eq(cuMemSetAccess(mapped, 2 * MIB, both, 2), CUDA_ERROR_INVALID_DEVICE);
	ck_assert_uint_eq(first_byte(mapped), 7);
	unmap_and_free(mapped);
}

TEST(peer_access_ends_with_the_context)
{
	CUdeviceptr address = enter_and_allocate();
	CUcontext owner = enter(0);

	enter(1);
	ck_assert_cuda(cuCtxEnablePeerAccess(owner, 0));
	ck_assert_cuda(cuDevicePrimaryCtxRelease(1));
	enter(1);
	ck_assert_int_eq(cuMemsetD8(address, 0, 1), CUDA_ERROR_INVALID_VALUE);
	ck_assert_cuda(cuMemFree(address));
}
