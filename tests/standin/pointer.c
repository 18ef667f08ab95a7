/* What a program can ask about an address. */
#include "tests/standin/range.h"

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping(dptr, 1);

	if (!range || !range->block)
		return CUDA_ERROR_NOT_FOUND;
	if (pbase)
		*pbase = range->address;
	if (psize)
		*psize = range->n_bytes;
	return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping((uintptr_t)p, 1);

	if (Flags || !range || range->block)
		return CUDA_ERROR_INVALID_VALUE;
	*pdptr = (uintptr_t)p;
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping(ptr, 1);

	if (attribute != CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
		standin_abort("pointer attribute %d is not modelled", (int)attribute);
	if (!range)
		return CUDA_ERROR_INVALID_VALUE;
	*(bool *)data = range->object.kind == OBJECT_ALLOCATION;
	return CUDA_SUCCESS;
}
