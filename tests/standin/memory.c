/* cuMemAlloc() and its IPC handles; managed, pooled and pinned host memory. */
#include <inttypes.h>
#include <string.h>
#include <utlist.h>

#include "tests/standin/capture.h"
#include "tests/standin/counts.h"
#include "tests/standin/range.h"
#include "tests/standin/room.h"

/* An open IPC handle: opening it again in the same context only counts. */
struct import {
	struct import *prev, *next;
	struct block *block; /* the exporter's, even if the range shows another */
	struct range *range;
	unsigned n_opens;
};

static struct import *imports;
static uint64_t n_bytes_pinned;

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	*free = room_free_bytes(context_current());
	*total = settings.memory_bytes;
	return CUDA_SUCCESS;
}

static struct range *place_block(enum object_kind kind, struct block *block)
{
	return range_new(kind, range_choose_address(block->n_bytes, 0), block->n_bytes, block);
}

static CUresult allocate_on_gpu(enum object_kind kind, size_t n_bytes, CUdeviceptr *address)
{
	struct block *block;
	CUresult result;

	if (n_bytes == 0)
		return CUDA_ERROR_INVALID_VALUE;

	result = block_new_with_name(context_current(), n_bytes, &block);
	if (result == CUDA_SUCCESS)
		*address = place_block(kind, block)->address;
	return result;
}

static CUresult allocate_on_host(enum object_kind kind, size_t n_bytes, void **bytesp)
{
	void *bytes;

	if (n_bytes == 0)
		return CUDA_ERROR_INVALID_VALUE;
	if (posix_memalign(&bytes, 4 * KIB, n_bytes) != 0)
		return CUDA_ERROR_OUT_OF_MEMORY;

	range_new(kind, (uintptr_t)bytes, n_bytes, NULL);
	*bytesp = memset(bytes, POISON, n_bytes);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);

	return allocate_on_gpu(OBJECT_ALLOCATION, bytesize, dptr);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	CUresult result;

	if (!stream_is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;
	result = captures_admit_uncapturable(hStream);
	return result == CUDA_SUCCESS ? allocate_on_gpu(OBJECT_POOLED, bytesize, dptr) : result;
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	CUresult result;
	void *bytes;

	if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
		return CUDA_ERROR_INVALID_VALUE;

	result = allocate_on_host(OBJECT_MANAGED, bytesize, &bytes);
	if (result == CUDA_SUCCESS)
		*dptr = (uintptr_t)bytes;
	return result;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range = range_starting_at(dptr, OBJECT_MANAGED);

	if (range) {
		range_free(range);
		free((void *)(uintptr_t)dptr);
		return CUDA_SUCCESS;
	}

	range = range_starting_at(dptr, OBJECT_ALLOCATION);
	if (!range)
		range = range_starting_at(dptr, OBJECT_POOLED);
	if (!range)
		return CUDA_ERROR_INVALID_VALUE;
	if (block_count_importers(range->block) > 0)
		standin_abort("cuMemFree of %#" PRIx64 ", which another process still has open",
		              range->address);
	range_free(range);
	return CUDA_SUCCESS;
}

/* Any address in an allocation gives the handle of the whole. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct range *range = range_overlapping(dptr, 1);
	struct block_name name;

	if (!range || range->object.kind != OBJECT_ALLOCATION)
		return CUDA_ERROR_INVALID_VALUE;

	name = block_get_name(range->block);
	memset(pHandle, 0, sizeof(*pHandle));
	memcpy(pHandle, &name, sizeof(name));
	return CUDA_SUCCESS;
}

static struct import *find_import(struct block_name name)
{
	struct import *import;

	DL_FOREACH(imports, import) {
		struct block_name other = block_get_name(import->block);

		if (other.segment == name.segment && other.serial == name.serial &&
		    import->range->object.context == context_current())
			break;
	}
	return import;
}

/* A reference to what an importer sees: with STANDIN_ZEROS, zeros that no other process has. */
static struct block *block_as_imported(struct block *real)
{
	const char *way = getenv("STANDIN_ZEROS");
	struct block *zeros;

	if (!way || (strcmp(way, "ipc") != 0 && strcmp(way, "all") != 0))
		return block_ref(real);
	if (block_new_with_name(real->gpu, real->n_bytes, &zeros) != CUDA_SUCCESS)
		standin_abort("no memory for STANDIN_ZEROS");
	block_fill(zeros, 0, 0, zeros->n_bytes);
	return zeros;
}

static CUresult import_new(struct block_name name, struct import **importp)
{
	struct import *import;
	struct block *block;
	CUresult result = block_open_name(name, &block);

	if (result != CUDA_SUCCESS)
		return result;
	if (block->gpu != context_current() && !settings.peer_access) {
		block_unref(block);
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	}

	import = standin_allocate(sizeof(*import));
	import->block = block;
	import->range = place_block(OBJECT_IMPORT, block_as_imported(block));
	DL_APPEND(imports, import);
	*importp = import;
	return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct block_name name;
	struct import *import;
	CUresult result;

	memcpy(&name, &handle, sizeof(name));
	if (Flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || name.serial == 0)
		return CUDA_ERROR_INVALID_VALUE;

	import = find_import(name);
	result = import ? CUDA_SUCCESS : import_new(name, &import);
	if (result != CUDA_SUCCESS)
		return result;

	import->n_opens++;
	*pdptr = import->range->address;
	return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range = range_starting_at(dptr, OBJECT_IMPORT);
	struct import *import;

	DL_SEARCH_SCALAR(imports, import, range, range);
	if (!import || range->object.context != context_current())
		return CUDA_ERROR_INVALID_VALUE;

	if (--import->n_opens == 0) {
		DL_DELETE(imports, import);
		range_free(range);
		block_unref(import->block);
		free(import);
	}
	return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags UNUSED)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	CUresult result = allocate_on_host(OBJECT_PINNED, bytesize, pp);

	if (result == CUDA_SUCCESS) {
		n_bytes_pinned += bytesize;
		count_raise_peak("pinned_bytes_peak", n_bytes_pinned);
	}
	return result;
}

CUresult cuMemFreeHost(void *p)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range = range_starting_at((uintptr_t)p, OBJECT_PINNED);

	if (!range)
		return CUDA_ERROR_INVALID_VALUE;
	n_bytes_pinned -= range->n_bytes;
	range_free(range);
	free(p);
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned Flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range;

	if (!p || bytesize == 0)
		return CUDA_ERROR_INVALID_VALUE;
	if (range_overlapping((uintptr_t)p, bytesize))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;

	range = range_new(OBJECT_REGISTERED, (uintptr_t)p, bytesize, NULL);
	for (int gpu = 0; gpu < N_GPUS; gpu++)
		if (Flags & CU_MEMHOSTREGISTER_PORTABLE || gpu == context_current()->physical)
			range->access[gpu] = Flags & CU_MEMHOSTREGISTER_READ_ONLY
			                             ? CU_MEM_ACCESS_FLAGS_PROT_READ
			                             : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *p)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	struct range *range = range_starting_at((uintptr_t)p, OBJECT_REGISTERED);

	if (!range)
		return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
	range_free(range);
	return CUDA_SUCCESS;
}
