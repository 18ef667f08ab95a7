/* Virtual memory management: physical handles, reserved addresses, and mappings between the two. */
#include <string.h>
#include <unistd.h>
#include <utlist.h>

#include "tests/standin/range.h"

struct handle {
	struct object object;
	struct block *block;
	int fd; /* -1 if it cannot be exported */
};

struct reservation {
	struct object object;
	struct reservation *prev, *next;
	uint64_t address;
	size_t n_bytes;
};

static struct reservation *reservations;

static struct handle *find_handle(CUmemGenericAllocationHandle number)
{
	struct handle *handle = (struct handle *)(uintptr_t)number;

	return object_is(handle, OBJECT_HANDLE) ? handle : NULL;
}

static CUmemGenericAllocationHandle handle_new(struct block *block, int fd)
{
	struct handle *handle = object_new(OBJECT_HANDLE, sizeof(*handle));

	handle->block = block;
	handle->fd = fd;
	return (uintptr_t)handle;
}

static struct reservation *find_reservation(uint64_t address, size_t n_bytes)
{
	struct reservation *reservation;

	DL_FOREACH(reservations, reservation)
		if (address >= reservation->address && n_bytes <= reservation->n_bytes &&
		    address - reservation->address <= reservation->n_bytes - n_bytes)
			break;
	return reservation;
}

static CUcontext gpu_at(CUmemLocation location)
{
	return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? gpu_by_ordinal(location.id) : NULL;
}

static bool is_whole_granules(size_t n_bytes)
{
	return n_bytes > 0 && n_bytes % GRANULARITY == 0;
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *prop,
                                       CUmemAllocationGranularity_flags option UNUSED)
{
	DRIVER_CALL(NEEDS_INIT);

	if (prop->type != CU_MEM_ALLOCATION_TYPE_PINNED || !gpu_at(prop->location))
		return CUDA_ERROR_INVALID_VALUE;
	*granularity = GRANULARITY;
	return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct block *block;
	CUresult result;
	int fd;

	if (flags || !is_whole_granules(size) || prop->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
	    !gpu_at(prop->location))
		return CUDA_ERROR_INVALID_VALUE;
	if (prop->allocFlags.gpuDirectRDMACapable && !settings.rdma)
		return CUDA_ERROR_INVALID_DEVICE;

	result = block_new_with_descriptor(gpu_at(prop->location), size, &block, &fd);
	if (result != CUDA_SUCCESS)
		return result;

	if (prop->allocFlags.gpuDirectRDMACapable)
		block_make_rdma_capable(block);
	if (!(prop->requestedHandleTypes & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)) {
		close(fd);
		fd = -1;
	}
	*handle = handle_new(block, fd);
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct handle *found = find_handle(handle);

	if (!found)
		return CUDA_ERROR_INVALID_VALUE;

	if (found->fd >= 0)
		close(found->fd);
	block_unref(found->block);
	object_free(found);
	return CUDA_SUCCESS;
}

/* Nothing promises that the descriptor is close-on-exec, or that an import can be exported. */
CUresult cuMemExportToShareableHandle(void *shareableHandle, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType handleType,
                                      unsigned long long flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct handle *found = find_handle(handle);
	int fd;

	if (flags || !found || found->fd < 0 ||
	    handleType != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
		return CUDA_ERROR_INVALID_VALUE;

	fd = dup(found->fd);
	if (fd < 0)
		return CUDA_ERROR_OPERATING_SYSTEM;
	*(int *)shareableHandle = fd;
	return CUDA_SUCCESS;
}

/* With STANDIN_ZEROS, swaps an imported block for zeros that no other process has. */
static void plant_zeros(struct block **blockp)
{
	const char *way = getenv("STANDIN_ZEROS");
	struct block *real = *blockp;
	int fd;

	if (!way || (strcmp(way, "vmm") != 0 && strcmp(way, "all") != 0))
		return;
	if (block_new_with_descriptor(real->gpu, real->n_bytes, blockp, &fd) != CUDA_SUCCESS)
		standin_abort("no memory for STANDIN_ZEROS");
	close(fd);
	block_fill(*blockp, 0, 0, real->n_bytes);
	block_unref(real);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *osHandle,
                                        CUmemAllocationHandleType shHandleType)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct block *block;
	CUresult result;

	if (shHandleType != CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR ||
	    (uintptr_t)osHandle > INT32_MAX)
		return CUDA_ERROR_INVALID_VALUE;

	result = block_open_descriptor((int)(uintptr_t)osHandle, &block);
	if (result != CUDA_SUCCESS)
		return result;

	plant_zeros(&block);
	*handle = handle_new(block, -1);
	return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment,
                             CUdeviceptr addr UNUSED, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct reservation *reservation;

	if (flags || !is_whole_granules(size) || (alignment & (alignment - 1)))
		return CUDA_ERROR_INVALID_VALUE;

	reservation = object_new(OBJECT_RESERVATION, sizeof(*reservation));
	reservation->address = range_choose_address(size, alignment);
	reservation->n_bytes = size;
	DL_PREPEND(reservations, reservation);
	*ptr = reservation->address;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr ptr, size_t size)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct reservation *reservation = find_reservation(ptr, size);

	if (!reservation || reservation->n_bytes != size || range_overlapping(ptr, size))
		return CUDA_ERROR_INVALID_VALUE;

	DL_DELETE(reservations, reservation);
	object_free(reservation);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct handle *found = find_handle(handle);

	if (flags || !found || ptr % GRANULARITY || !find_reservation(ptr, size) ||
	    range_overlapping(ptr, size))
		return CUDA_ERROR_INVALID_VALUE;
	if (offset || size != found->block->n_bytes)
		return CUDA_ERROR_NOT_SUPPORTED;

	range_new(OBJECT_MAPPING, ptr, size, block_ref(found->block));
	return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr ptr, size_t size)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range = range_starting_at(ptr, OBJECT_MAPPING);

	if (!range || range->n_bytes != size)
		return CUDA_ERROR_INVALID_VALUE;
	range_free(range);
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range = range_starting_at(ptr, OBJECT_MAPPING);

	if (!range || range->n_bytes != size || count == 0)
		return CUDA_ERROR_INVALID_VALUE;

	for (size_t i = 0; i < count; i++) {
		CUcontext gpu = gpu_at(desc[i].location);

		if (!gpu || (gpu != range->block->gpu && !settings.peer_access))
			return CUDA_ERROR_INVALID_DEVICE;
		if (desc[i].flags != CU_MEM_ACCESS_FLAGS_PROT_NONE &&
		    desc[i].flags != CU_MEM_ACCESS_FLAGS_PROT_READ &&
		    desc[i].flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
			return CUDA_ERROR_INVALID_VALUE;
	}
	for (size_t i = 0; i < count; i++)
		range->access[gpu_at(desc[i].location)->physical] = desc[i].flags;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr ptr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_starting_at(ptr, OBJECT_MAPPING);

	if (!range || !gpu_at(*location))
		return CUDA_ERROR_INVALID_VALUE;
	*flags = range->access[gpu_at(*location)->physical];
	return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *addr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping((uintptr_t)addr, 1);

	if (!range || range->object.kind != OBJECT_MAPPING)
		return CUDA_ERROR_INVALID_VALUE;
	*handle = handle_new(block_ref(range->block), -1);
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *prop,
                                                CUmemGenericAllocationHandle handle)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct handle *found = find_handle(handle);

	if (!found)
		return CUDA_ERROR_INVALID_VALUE;
	*prop = (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.requestedHandleTypes = found->fd >= 0 ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
		                                       : CU_MEM_HANDLE_TYPE_NONE,
		.location = { CU_MEM_LOCATION_TYPE_DEVICE, found->block->gpu == gpu_by_ordinal(1) },
		.allocFlags.gpuDirectRDMACapable = block_is_rdma_capable(found->block),
	};
	return CUDA_SUCCESS;
}
