/*
 * Memory is exported once, when it is allocated, so that handing it out needs no driver call. A VMM
 * handle is released as soon as it is mapped: the mapping and the descriptor keep the memory alive.
 */
#include "src/device/cuda/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

_Static_assert(sizeof(CUipcMemHandle) == IPC_HANDLE_BYTES, "an IPC handle travels whole");

static CUmemAllocationProp vmm_properties(const struct gpu *gpu)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
		.location = gpu_location(gpu),
		.allocFlags.gpuDirectRDMACapable = gpu->has_rdma,
	};
}

static CUmemAccessDesc vmm_access(CUdevice device, bool writable)
{
	return (CUmemAccessDesc){
		.location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device },
		.flags = writable ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
		                  : CU_MEM_ACCESS_FLAGS_PROT_READ,
	};
}

/*
 * A program that has enabled peer access takes all of a GPU's memory for reachable, but that call
 * leaves VMM mappings out. A peer that the driver refuses is no reason to refuse the mapping.
 */
static void vmm_admit_peers(const struct gpu *gpu, const struct memory *memory, bool writable)
{
	int count;

	if (driver.cuDeviceGetCount(&count) != CUDA_SUCCESS)
		return;

	for (int ordinal = 0; ordinal < count; ordinal++) {
		CUmemAccessDesc access;
		CUdevice peer;
		int possible;

		if (driver.cuDeviceGet(&peer, ordinal) != CUDA_SUCCESS || peer == gpu->handle ||
		    driver.cuDeviceCanAccessPeer(&possible, peer, gpu->handle) != CUDA_SUCCESS ||
		    !possible)
			continue;
		access = vmm_access(peer, writable);
		driver.cuMemSetAccess(memory->address, memory->shared.n_bytes, &access, 1);
	}
}

static int vmm_map(struct gpu *gpu, CUmemGenericAllocationHandle handle, bool writable,
                   struct memory *memory, struct error *error)
{
	uint64_t n_bytes = memory->shared.n_bytes;
	CUmemAccessDesc access = vmm_access(gpu->handle, writable);
	CUdeviceptr address;

	if (gpu_call(gpu, error, cuMemAddressReserve, &address, n_bytes, gpu->device.granularity, 0,
	             0) < 0)
		return -1;

	if (gpu_call(gpu, error, cuMemMap, address, n_bytes, 0, handle, 0) == 0) {
		if (gpu_call(gpu, error, cuMemSetAccess, address, n_bytes, &access, 1) == 0) {
			memory->address = address;
			return 0;
		}
		gpu_call_freeing(gpu, cuMemUnmap, address, n_bytes);
	}
	gpu_call_freeing(gpu, cuMemAddressFree, address, n_bytes);
	return -1;
}

static int vmm_export(struct gpu *gpu, CUmemGenericAllocationHandle handle, struct memory *memory,
                      struct error *error)
{
	int fd;

	if (gpu_call(gpu, error, cuMemExportToShareableHandle, &fd, handle,
	             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0) < 0)
		return -1;

	memory->shared.fd = fd;
	if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
		return error_errno(error, errno, "cannot make a descriptor close-on-exec");
	return 0;
}

static int vmm_allocate(struct gpu *gpu, struct memory *memory, struct error *error)
{
	CUmemAllocationProp properties = vmm_properties(gpu);
	uint64_t n_bytes = memory->shared.n_bytes;
	CUmemGenericAllocationHandle handle;
	int r;

	if (gpu_call_allocating(gpu, n_bytes, error, cuMemCreate, &handle, n_bytes, &properties,
	                        0) < 0)
		return -1;

	r = vmm_export(gpu, handle, memory, error);
	if (r == 0)
		r = vmm_map(gpu, handle, true, memory, error);
	if (r < 0 && memory->shared.fd >= 0)
		close(memory->shared.fd);
	gpu_call_freeing(gpu, cuMemRelease, handle);
	return r;
}

static int vmm_import(struct gpu *gpu, int fd, bool writable, struct memory *memory,
                      struct error *error)
{
	CUmemGenericAllocationHandle handle;
	int r;

	if (gpu_call(gpu, error, cuMemImportFromShareableHandle, &handle, (void *)(intptr_t)fd,
	             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) < 0)
		return -1;

	r = vmm_map(gpu, handle, writable, memory, error);
	if (r == 0)
		vmm_admit_peers(gpu, memory, writable);
	gpu_call_freeing(gpu, cuMemRelease, handle);
	return r;
}

static int ipc_allocate(struct gpu *gpu, struct memory *memory, struct error *error)
{
	uint64_t n_bytes = memory->shared.n_bytes;
	CUipcMemHandle handle;
	CUdeviceptr address;

	if (gpu_call_allocating(gpu, n_bytes, error, cuMemAlloc, &address, n_bytes) < 0)
		return -1;
	if (gpu_call(gpu, error, cuIpcGetMemHandle, &handle, address) < 0) {
		gpu_call_freeing(gpu, cuMemFree, address);
		return -1;
	}

	memory->address = address;
	memcpy(memory->shared.ipc_handle, &handle, sizeof(handle));
	return 0;
}

/* The size is only the exporter's word, and an access past the real one would be fatal. */
static int ipc_check_size(struct gpu *gpu, CUdeviceptr address, uint64_t n_bytes,
                          struct error *error)
{
	CUdeviceptr base;
	size_t size;

	if (gpu_call(gpu, error, cuMemGetAddressRange, &base, &size, address) < 0)
		return -1;
	size -= address - base;
	if (n_bytes > size)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an IPC handle is said to cover %" PRIu64
		                 " bytes, but its allocation has %zu",
		                 n_bytes, size);
	return 0;
}

/* The driver has no read-only way to open a handle. */
static int ipc_import(struct gpu *gpu, struct memory *memory, struct error *error)
{
	CUipcMemHandle handle;
	CUdeviceptr address;

	memcpy(&handle, memory->shared.ipc_handle, sizeof(handle));
	if (gpu_call(gpu, error, cuIpcOpenMemHandle, &address, handle,
	             CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) < 0)
		return -1;
	if (ipc_check_size(gpu, address, memory->shared.n_bytes, error) < 0) {
		gpu_call_freeing(gpu, cuIpcCloseMemHandle, address);
		return -1;
	}

	memory->address = address;
	return 0;
}

static int probe_vmm(struct gpu *gpu, size_t *granularity, struct error *error)
{
	CUmemAllocationProp properties;
	int has_rdma;

	if (gpu_call(gpu, error, cuDeviceGetAttribute, &has_rdma,
	             CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, gpu->handle) < 0)
		return -1;

	gpu->has_rdma = has_rdma;
	properties = vmm_properties(gpu);
	return gpu_call(gpu, error, cuMemGetAllocationGranularity, granularity, &properties,
	                CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

int gpu_probe_memory(struct gpu *gpu, struct error *error)
{
	size_t granularity = 0;
	int has_descriptors;
	int has_ipc;
	int has_vmm;

	if (gpu_call(gpu, error, cuDeviceGetAttribute, &has_ipc,
	             CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, gpu->handle) < 0 ||
	    gpu_call(gpu, error, cuDeviceGetAttribute, &has_vmm,
	             CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, gpu->handle) < 0 ||
	    gpu_call(gpu, error, cuDeviceGetAttribute, &has_descriptors,
	             CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
	             gpu->handle) < 0)
		return -1;

	if (has_ipc)
		gpu->device.sharings |= 1U << SHARING_IPC;
	if (has_vmm && has_descriptors) {
		if (probe_vmm(gpu, &granularity, error) < 0)
			return -1;
		gpu->device.sharings |= 1U << SHARING_VMM;
	}
	gpu->device.granularity = MAX(granularity, (size_t)MEMORY_MIN_GRANULARITY);
	return 0;
}

int gpu_allocate(struct device *device, uint64_t n_bytes, enum sharing sharing,
                 struct memory *memory, struct error *error)
{
	struct memory made = { .device = device, .shared = { .n_bytes = n_bytes, .fd = -1 } };
	struct gpu *gpu = gpu_of(device);
	int r;

	if (sharing == SHARING_AUTO)
		sharing = device->sharings & 1U << SHARING_VMM ? SHARING_VMM : SHARING_IPC;
	if (device_check_sharing(device, sharing, error) < 0 || gpu_enter(gpu, error) < 0)
		return -1;

	made.shared.sharing = sharing;
	r = sharing == SHARING_VMM ? vmm_allocate(gpu, &made, error)
	                           : ipc_allocate(gpu, &made, error);
	if (r == 0)
		*memory = made;
	return gpu_leave(r);
}

int gpu_export(const struct memory *memory, bool writable, struct memory_export *export,
               struct error *error)
{
	if (driver_check_not_forked(error) < 0)
		return -1;
	return memory_export_duplicate(memory, writable, export, error);
}

int gpu_import(struct device *device, const struct memory_export *export, bool writable,
               struct memory *memory, struct error *error)
{
	struct memory made = { .device = device, .imported = true, .shared = *export };
	struct gpu *gpu = gpu_of(device);
	int r;

	if (device_check_sharing(device, export->sharing, error) < 0 || gpu_enter(gpu, error) < 0)
		return -1;

	made.shared.fd = -1;
	r = export->sharing == SHARING_VMM ? vmm_import(gpu, export->fd, writable, &made, error)
	                                   : ipc_import(gpu, &made, error);
	if (r == 0)
		*memory = made;
	return gpu_leave(r);
}

static void unmap(struct gpu *gpu, const struct memory *memory)
{
	if (memory->shared.sharing == SHARING_VMM) {
		gpu_call_freeing(gpu, cuMemUnmap, memory->address, memory->shared.n_bytes);
		gpu_call_freeing(gpu, cuMemAddressFree, memory->address, memory->shared.n_bytes);
	} else if (memory->imported) {
		gpu_call_freeing(gpu, cuIpcCloseMemHandle, memory->address);
	} else {
		gpu_call_freeing(gpu, cuMemFree, memory->address);
	}
}

/* A forked child cannot enter the GPU, and has only the descriptor to give up. */
void gpu_release(struct memory *memory)
{
	struct gpu *gpu = gpu_of(memory->device);
	struct error ignored;

	if (gpu_enter(gpu, &ignored) == 0) {
		unmap(gpu, memory);
		gpu_leave(0);
	}
	if (memory->shared.fd >= 0)
		close(memory->shared.fd);
}
