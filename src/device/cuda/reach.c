/*
 * The driver is asked by address every time, because a program's own memory comes and goes unseen.
 * A refusal is no error: the copy is staged instead.
 */
#include "src/device/cuda/reach.h"

#include "src/device/cuda/pointer.h"

int gpu_pin(struct device *device, uintptr_t address, uint64_t n_bytes, bool writable,
            struct error *error)
{
	unsigned flags = CU_MEMHOSTREGISTER_PORTABLE |
	                 (writable ? 0 : CU_MEMHOSTREGISTER_READ_ONLY);
	struct gpu *gpu = gpu_of(device);

	if (gpu_enter(gpu, error) < 0 ||
	    gpu_leave(gpu_call(gpu, error, cuMemHostRegister, (void *)address, n_bytes, flags)) < 0)
		return error_prefix(error, "cannot pin %s of host memory",
		                    text_size(n_bytes).chars);
	return 0;
}

void gpu_unpin(struct device *device, uintptr_t address)
{
	struct gpu *gpu = gpu_of(device);
	struct error ignored;

	if (gpu_enter(gpu, &ignored) == 0) {
		gpu_call_freeing(gpu, cuMemHostUnregister, (void *)address);
		gpu_leave(0);
	}
}

/* One transfer cannot span two registrations, so all the bytes must be in the first. */
static bool is_pinned(uintptr_t address, uint64_t n_bytes)
{
	struct pointer pointer;

	return pointer_query(driver.cuPointerGetAttributes, address, &pointer) == CUDA_SUCCESS &&
	       pointer.kind == POINTER_PINNED && address + n_bytes <= pointer.end;
}

static bool allows_writes(const struct gpu *gpu, CUdeviceptr mapping)
{
	CUmemLocation location = gpu_location(gpu);
	unsigned long long flags;

	return driver.cuMemGetAccess(&flags, &location, mapping) == CUDA_SUCCESS &&
	       flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

/* A mapping that is read-only for its own GPU stays so for the others. */
static bool open_mappings(struct gpu *gpu, struct gpu *peer, uintptr_t address, uint64_t n_bytes)
{
	CUmemAccessDesc access = { gpu_location(gpu), CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUdeviceptr base;
	size_t size;

	for (uintptr_t next = address; next - address < n_bytes; next = base + size) {
		if (driver.cuMemGetAddressRange(&base, &size, next) != CUDA_SUCCESS)
			return false;
		if (!allows_writes(gpu, base) &&
		    (!allows_writes(peer, base) ||
		     driver.cuMemSetAccess(base, size, &access, 1) != CUDA_SUCCESS))
			return false;
	}
	return true;
}

static bool has_device_pointer(uintptr_t address)
{
	CUdeviceptr mine;

	return driver.cuPointerGetAttribute(&mine, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address) ==
	               CUDA_SUCCESS &&
	       mine == address;
}

/* Enabling a peer may not cover memory from an IPC handle or another context, so this asks. */
static bool open_context(struct gpu *gpu, struct gpu *peer, uintptr_t address)
{
	uint64_t bit = UINT64_C(1) << peer->handle;

	if (!(gpu->enabled_peers & bit)) {
		CUresult result = driver.cuCtxEnablePeerAccess(peer->context, 0);

		if (result != CUDA_SUCCESS && result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
			return false;
		gpu->enabled_peers |= bit;
	}
	return has_device_pointer(address);
}

/* With the peer entered, which is where its memory is known. */
static int reach_peer(struct gpu *gpu, struct gpu *peer, uintptr_t address, uint64_t n_bytes,
                      bool *reached, struct error *error)
{
	struct pointer pointer;
	int possible;

	if (gpu_call(gpu, error, cuDeviceCanAccessPeer, &possible, gpu->handle, peer->handle) < 0 ||
	    pointer_describe(peer, address, &pointer, error) < 0)
		return -1;

	/* A pool's access is its owner's to set, and managed pages would migrate to the writer. */
	if (!possible || pointer.kind == POINTER_POOLED || pointer.kind == POINTER_MANAGED) {
		*reached = false;
		return 0;
	}
	if (pointer.kind == POINTER_MAPPED && pointer_is_vmm(peer, address)) {
		*reached = open_mappings(gpu, peer, address, n_bytes);
		return 0;
	}

	if (gpu_enter(gpu, error) < 0)
		return -1;
	*reached = open_context(gpu, peer, address);
	return gpu_leave(0);
}

int gpu_reach(struct device *device, struct device *owner, uintptr_t address, uint64_t n_bytes,
              bool *reached, struct error *error)
{
	if (gpu_enter(gpu_of(device_is_host(owner) ? device : owner), error) < 0)
		return -1;
	if (!device_is_host(owner))
		return gpu_leave(reach_peer(gpu_of(device), gpu_of(owner), address, n_bytes,
		                            reached, error));

	*reached = is_pinned(address, n_bytes);
	return gpu_leave(0);
}
