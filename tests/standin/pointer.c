/* What a program can ask about an address. */
#include "tests/standin/range.h"

static bool is_pinned(const struct range *range)
{
	return range->object.kind == OBJECT_PINNED || range->object.kind == OBJECT_REGISTERED;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping(dptr, 1);

	if (!range || is_pinned(range))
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

static int ordinal_of(const struct range *range)
{
	return gpu_by_ordinal(1) == (range->block ? range->block->gpu : range->object.context);
}

/* @range is NULL for an address that the driver does not know, whose attributes are all zero. */
static void describe(const struct range *range, CUpointer_attribute attribute, void *data)
{
	enum object_kind kind = range ? range->object.kind : OBJECT_KIND_COUNT;

	switch (attribute) {
	case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
		*(unsigned *)data = 0;
		if (range)
			*(unsigned *)data = is_pinned(range) ? CU_MEMORYTYPE_HOST
			                                     : CU_MEMORYTYPE_DEVICE;
		break;
	case CU_POINTER_ATTRIBUTE_IS_MANAGED:
		*(bool *)data = kind == OBJECT_MANAGED;
		break;
	case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
		*(bool *)data = kind == OBJECT_ALLOCATION;
		break;
	case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
		*(void **)data = kind == OBJECT_POOLED ? range->object.context : NULL;
		break;
	case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
		*(int *)data = range ? ordinal_of(range) : CU_DEVICE_INVALID;
		break;
	case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
		*(CUdeviceptr *)data = range ? range->address : 0;
		break;
	case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
		*(size_t *)data = range ? range->n_bytes : 0;
		break;
	default:
		standin_abort("pointer attribute %d is not modelled", (int)attribute);
	}
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping(ptr, 1);

	if (!range)
		return CUDA_ERROR_INVALID_VALUE;

	if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
		describe(range, attribute, data);
	else if (range_accessible(context_current(), ptr, 1, false))
		*(CUdeviceptr *)data = ptr;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter): cuda.h declares it so
CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
	DRIVER_CALL(NEEDS_INIT);

	for (unsigned i = 0; i < numAttributes; i++)
		describe(range_overlapping(ptr, 1), attributes[i], data[i]);
	return CUDA_SUCCESS;
}
