/* A program's own memory: where it really is, and whether it can be lent. */
#include "src/device/cuda/private.h"

#include <inttypes.h>
#include <string.h>

#include "src/device/cuda/pointer.h"
#include "src/device/cuda/probe.h"
#include "src/device/cuda/resident.h"

#define PUT_ADVICE "copy it with put (tcopy_put) instead"

static bool is_on_one_gpu(const struct pointer *pointer)
{
	return pointer->kind == POINTER_ALLOCATED || pointer->kind == POINTER_POOLED ||
	       pointer->kind == POINTER_MAPPED;
}

static int refuse_device(const struct device *stated, uintptr_t address,
                         const struct pointer *pointer, struct error *error)
{
	struct device_name found = { .backend = is_on_one_gpu(pointer) ? &cuda_backend : NULL,
		                     .ordinal = pointer->owner };

	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "address %#" PRIxPTR " is said to be on %s, but is on %s%s", address,
	                 device_text(stated).chars, device_name_text(&found).chars,
	                 pointer->kind == POINTER_PAGEABLE ? " or not allocated" : "");
}

static int check_host(const struct device *host, uintptr_t address, struct error *error)
{
	pointer_query_call *call = resident_pointer_query();
	struct pointer pointer;

	/* A driver that has not started fails the query, and has no memory to confuse with ours. */
	if (!call || driver_is_forked() || pointer_query(call, address, &pointer) != CUDA_SUCCESS)
		return 0;
	return is_on_one_gpu(&pointer) ? refuse_device(host, address, &pointer, error) : 0;
}

static bool belongs_to(const struct pointer *pointer, const struct gpu *gpu)
{
	return pointer->kind == POINTER_MANAGED ||
	       (is_on_one_gpu(pointer) && pointer->owner == gpu->handle);
}

static int find_own(struct gpu *gpu, uintptr_t address, struct pointer *pointer,
                    struct error *error)
{
	if (pointer_describe(gpu, address, pointer, error) < 0)
		return -1;
	return belongs_to(pointer, gpu) ? 0 : refuse_device(&gpu->device, address, pointer, error);
}

/* An array may run through several mappings, as in PyTorch's expandable segments. */
static int check_gpu(struct gpu *gpu, uintptr_t address, uint64_t n_bytes, struct error *error)
{
	struct pointer pointer;
	uintptr_t end = address;

	if (find_own(gpu, address, &pointer, error) < 0)
		return -1;

	do {
		CUdeviceptr base;
		size_t size;
		CUresult result = driver.cuMemGetAddressRange(&base, &size, end);

		if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_INVALID_VALUE)
			break;
		if (gpu_check(gpu, "cuMemGetAddressRange", result, 0, error) < 0)
			return -1;
		end = base + size;
		if (end - address >= n_bytes)
			return 0;
		if (pointer.kind != POINTER_MAPPED)
			break;
		if (pointer_describe(gpu, end, &pointer, error) < 0)
			return -1;
	} while (pointer.kind == POINTER_MAPPED && belongs_to(&pointer, gpu));

	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "the array at %#" PRIxPTR " spans %" PRIu64
	                 " bytes, but its allocation on %s ends after %" PRIuPTR,
	                 address, n_bytes, device_text(&gpu->device).chars, end - address);
}

int cuda_check_private(struct device *device, uintptr_t address, uint64_t n_bytes,
                       struct error *error)
{
	if (device_is_host(device)) {
		if (check_host(device, address, error) < 0)
			return -1;
		return check_host(device, address + n_bytes - 1, error);
	}

	if (gpu_enter(gpu_of(device), error) < 0)
		return -1;
	return gpu_leave(check_gpu(gpu_of(device), address, n_bytes, error));
}

int cuda_locate(uintptr_t address, int *ordinal, struct error *error)
{
	struct pointer pointer;
	CUresult result;

	if (driver_start(error) < 0)
		return -1;
	result = pointer_query(driver.cuPointerGetAttributes, address, &pointer);
	if (result != CUDA_SUCCESS)
		return error_set(error, ERROR_DEVICE, "cuPointerGetAttributes failed: %s",
		                 driver_result_text(result).chars);

	*ordinal = is_on_one_gpu(&pointer) || pointer.kind == POINTER_MANAGED
	                   ? MAX(pointer.owner, 0)
	                   : -1;
	return 0;
}

static const char *origin_of(struct gpu *gpu, uintptr_t address, enum pointer_kind kind)
{
	if (kind == POINTER_MANAGED)
		return "managed memory (cudaMallocManaged)";
	if (kind == POINTER_POOLED)
		return "from a memory pool (cudaMallocAsync)";
	if (pointer_is_vmm(gpu, address))
		return "VMM memory (cuMemMap, as in PyTorch's expandable_segments)";
	return "imported from another process";
}

static int lend(struct gpu *gpu, uintptr_t address, struct memory_export *export, uintptr_t *base,
                struct error *error)
{
	struct pointer pointer;
	CUipcMemHandle handle;
	CUdeviceptr start;
	size_t n_bytes;

	if (find_own(gpu, address, &pointer, error) < 0)
		return -1;
	if (pointer.kind != POINTER_ALLOCATED)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "address %#" PRIxPTR " is %s, and only this process's cudaMalloc "
		                 "memory can be exported: " PUT_ADVICE,
		                 address, origin_of(gpu, address, pointer.kind));

	if (gpu_call(gpu, error, cuMemGetAddressRange, &start, &n_bytes, address) < 0)
		return -1;
	if (gpu_call(gpu, error, cuIpcGetMemHandle, &handle, start) < 0)
		return error_prefix(error, "address %#" PRIxPTR " cannot be exported; " PUT_ADVICE,
		                    address);

	*export = (struct memory_export){ .sharing = SHARING_IPC, .n_bytes = n_bytes, .fd = -1 };
	memcpy(export->ipc_handle, &handle, sizeof(handle));
	*base = start;
	return 0;
}

int cuda_lend(struct device *gpu, uintptr_t address, struct memory_export *export, uintptr_t *base,
              struct error *error)
{
	if (gpu_enter(gpu_of(gpu), error) < 0)
		return -1;
	return gpu_leave(lend(gpu_of(gpu), address, export, base, error));
}
