/* The stand-in's stream writes and waits. `gpu-probe stream-fence` tries them between processes. */
#include "tests/device/direct.h"

static const struct {
	unsigned flags;
	uint64_t awaited, too_early, enough;
} waits[] = {
	{ CU_STREAM_WAIT_VALUE_GEQ, 5, 4, 6 },
	{ CU_STREAM_WAIT_VALUE_GEQ, 1, UINT64_MAX, 1 },
	{ CU_STREAM_WAIT_VALUE_GEQ, UINT64_MAX, UINT64_MAX - 1, 0 },
	{ CU_STREAM_WAIT_VALUE_EQ, 5, 6, 5 },
};

TEST_LOOP(work_behind_a_wait_runs_once_the_value_is_reached, ARRAY_SIZE(waits))
{
	CUdeviceptr address;
	CUstream waiting;

	setenv("STANDIN_ORDER", "eager", 1);
	address = enter_and_allocate();
	ck_assert_cuda(cuStreamCreate(&waiting, CU_STREAM_NON_BLOCKING));
	ck_assert_cuda(cuStreamWriteValue64(NULL, address, waits[_i].too_early, 0));
	ck_assert_cuda(cuStreamWaitValue64(waiting, address, waits[_i].awaited, waits[_i].flags));
	ck_assert_cuda(cuMemsetD8Async(address + 8, 7, 1, waiting));
	ck_assert_uint_eq(first_byte(address + 8), POISON);

	ck_assert_cuda(cuStreamWriteValue64(NULL, address, waits[_i].enough, 0));
	ck_assert_uint_eq(first_byte(address + 8), 7);
	ck_assert_cuda(cuStreamDestroy(waiting));
	ck_assert_cuda(cuMemFree(address));
}

TEST(a_value_is_aligned_and_a_read_only_one_can_only_be_waited_for)
{
	CUmemAccessDesc access = { vmm_properties.location, CU_MEM_ACCESS_FLAGS_PROT_READ };
	CUmemGenericAllocationHandle handle;
	CUdeviceptr address;

	enter(0);
	ck_assert_cuda(cuMemCreate(&handle, 2 * MIB, &vmm_properties, 0));
	address = map_handle(handle);
	ck_assert_int_eq(cuStreamWriteValue64(NULL, address + 4, 1, 0), CUDA_ERROR_INVALID_VALUE);
	ck_assert_cuda(cuStreamWriteValue64(NULL, address, 1, 0));
	ck_assert_cuda(cuCtxSynchronize());

	ck_assert_cuda(cuMemSetAccess(address, 2 * MIB, &access, 1));
	ck_assert_int_eq(cuStreamWriteValue64(NULL, address, 2, 0), CUDA_ERROR_INVALID_VALUE);
	ck_assert_cuda(cuStreamWaitValue64(NULL, address, 1, CU_STREAM_WAIT_VALUE_EQ));
	ck_assert_cuda(cuCtxSynchronize());
	unmap_and_free(address);
}
