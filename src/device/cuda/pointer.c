#include "src/device/cuda/pointer.h"

CUresult pointer_query(pointer_query_call *call, uintptr_t address, struct pointer *pointer)
{
	CUpointer_attribute attributes[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
		CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
		CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
		CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
		CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	/* cuda.h gives its booleans no width, so they get a wide one, already zero. */
	uint64_t managed = 0;
	uint64_t exportable = 0;
	unsigned type = 0;
	CUmemoryPool pool = NULL;
	CUdeviceptr start = 0;
	size_t n_bytes = 0;
	int owner = 0;
	void *values[] = { &type, &managed, &exportable, &pool, &owner, &start, &n_bytes };
	CUresult result = call(ARRAY_SIZE(attributes), attributes, values, address);
	enum pointer_kind kind;

	if (result != CUDA_SUCCESS)
		return result;

	if (managed)
		kind = POINTER_MANAGED;
	else if (type != CU_MEMORYTYPE_DEVICE)
		kind = type == CU_MEMORYTYPE_HOST ? POINTER_PINNED : POINTER_PAGEABLE;
	else if (pool)
		kind = POINTER_POOLED;
	else
		kind = exportable ? POINTER_ALLOCATED : POINTER_MAPPED;

	*pointer = (struct pointer){ kind, owner, start <= address ? start + n_bytes : 0 };
	return CUDA_SUCCESS;
}

int pointer_describe(struct gpu *gpu, uintptr_t address, struct pointer *pointer,
                     struct error *error)
{
	return gpu_check(gpu, "cuPointerGetAttributes",
	                 pointer_query(driver.cuPointerGetAttributes, address, pointer), 0, error);
}

/* No attribute says so, but only such memory has a handle. */
bool pointer_is_vmm(struct gpu *gpu, uintptr_t address)
{
	CUmemGenericAllocationHandle handle;

	if (driver.cuMemRetainAllocationHandle(&handle, (void *)address) != CUDA_SUCCESS)
		return false;
	gpu_call_freeing(gpu, cuMemRelease, handle);
	return true;
}
