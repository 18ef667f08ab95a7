/* The two GPUs, their primary contexts, and each thread's stack of current ones. */
#include <stdio.h>
#include <string.h>

#include "tests/standin/capture.h"
#include "tests/standin/room.h"

static struct CUctx_st gpus[N_GPUS];
static int n_visible;

static _Thread_local CUcontext stack[32];
static _Thread_local size_t depth;

/* As in the real driver, the list ends at its first entry that names no GPU. */
int gpus_choose(void)
{
	const char *list = getenv("CUDA_VISIBLE_DEVICES");
	char *end;

	if (!list)
		list = "0,1";
	for (n_visible = 0; n_visible < N_GPUS; list = end + (*end == ',')) {
		long physical = strtol(list, &end, 10);

		if (end == list || physical < 0 || physical >= N_GPUS ||
		    gpu_by_physical((int)physical))
			break;
		gpus[n_visible++].physical = (int)physical;
	}
	return n_visible;
}

CUcontext gpu_by_ordinal(int ordinal)
{
	return ordinal >= 0 && ordinal < n_visible ? &gpus[ordinal] : NULL;
}

CUcontext gpu_by_physical(int physical)
{
	for (int i = 0; i < n_visible; i++)
		if (gpus[i].physical == physical)
			return &gpus[i];
	return NULL;
}

CUcontext context_current(void)
{
	return depth ? stack[depth - 1] : NULL;
}

static bool is_live_context(CUcontext context)
{
	return (context == &gpus[0] || context == &gpus[1]) && context->n_retained;
}

CUresult cuDeviceGetCount(int *count)
{
	DRIVER_CALL(NEEDS_INIT);

	*count = n_visible;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(ordinal))
		return CUDA_ERROR_INVALID_DEVICE;
	*device = ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev))
		return CUDA_ERROR_INVALID_DEVICE;
	snprintf(name, (size_t)len, "Stand-in (not a GPU)");
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev))
		return CUDA_ERROR_INVALID_DEVICE;
	memcpy(uuid->bytes, "tcopy stand-in 0", sizeof(uuid->bytes));
	uuid->bytes[15] = (char)('0' + gpus[dev].physical);
	return CUDA_SUCCESS;
}

#ifndef cuDeviceGetUuid
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice dev)
{
	return cuDeviceGetUuid_v2(uuid, dev);
}
#endif

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev))
		return CUDA_ERROR_INVALID_DEVICE;
	*bytes = settings.memory_bytes;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev))
		return CUDA_ERROR_INVALID_DEVICE;

	switch (attrib) {
	case CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS:
	case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
	case CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
	case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
		*pi = 1;
		return CUDA_SUCCESS;
	case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
		*pi = settings.rdma;
		return CUDA_SUCCESS;
	default:
		standin_abort("device attribute %d is not modelled", (int)attrib);
	}
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev) || !gpu_by_ordinal(peerDev))
		return CUDA_ERROR_INVALID_DEVICE;
	*canAccessPeer = dev != peerDev && settings.peer_access;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev))
		return CUDA_ERROR_INVALID_DEVICE;

	while (gpus[dev].is_starting)
		standin_sleep();
	if (!gpus[dev].n_retained) {
		CUresult result = captures_admit_unsafe_call();

		if (result == CUDA_SUCCESS)
			result = room_make_context(&gpus[dev]);
		if (result != CUDA_SUCCESS)
			return result;
	}
	gpus[dev].n_retained++;
	*pctx = &gpus[dev];
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!gpu_by_ordinal(dev))
		return CUDA_ERROR_INVALID_DEVICE;
	if (!gpus[dev].n_retained)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (--gpus[dev].n_retained == 0)
		for (int i = 0; i < N_GPUS; i++)
			gpus[i].reaches_peer = false;
	return CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
	if (!is_live_context(context))
		return CUDA_ERROR_INVALID_CONTEXT;
	if (depth == ARRAY_SIZE(stack))
		standin_abort("%zu contexts were pushed and never popped", depth);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
	DRIVER_CALL(NEEDS_INIT);

	return push(ctx);
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!depth)
		return CUDA_ERROR_INVALID_CONTEXT;
	if (pctx)
		*pctx = context_current();
	depth--;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	DRIVER_CALL(NEEDS_INIT);

	if (ctx && !is_live_context(ctx))
		return CUDA_ERROR_INVALID_CONTEXT;
	if (depth)
		depth--;
	return ctx ? push(ctx) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
	DRIVER_CALL(NEEDS_INIT);

	*pctx = context_current();
	return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);

	if (Flags)
		return CUDA_ERROR_INVALID_VALUE;
	if (!is_live_context(peerContext))
		return CUDA_ERROR_INVALID_CONTEXT;
	if (peerContext == context_current() || !settings.peer_access)
		return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
	if (context_current()->reaches_peer)
		return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
	context_current()->reaches_peer = true;
	return CUDA_SUCCESS;
}
