/* The CUDA driver, loaded at run time so that one binary runs with or without it. */
#pragma once

#include <cuda.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "src/base/error.h"
#include "src/base/text.h"

#define DRIVER_LIBRARY "libcuda.so.1"
#define DRIVER_MIN_VERSION 12000

/* Only the second version tells MIG instances apart. CUDA 13's header chooses it by itself. */
#ifndef cuDeviceGetUuid
#define cuDeviceGetUuid cuDeviceGetUuid_v2
#endif

/* cuda.h renames many of these to a later version, which is then both the member and the symbol. */
#define DRIVER_CALLS(X)                   \
	X(cuCtxEnablePeerAccess)          \
	X(cuCtxPopCurrent)                \
	X(cuCtxPushCurrent)               \
	X(cuCtxSynchronize)               \
	X(cuDeviceCanAccessPeer)          \
	X(cuDeviceGet)                    \
	X(cuDeviceGetAttribute)           \
	X(cuDeviceGetCount)               \
	X(cuDeviceGetName)                \
	X(cuDeviceGetUuid)                \
	X(cuDevicePrimaryCtxRelease)      \
	X(cuDevicePrimaryCtxRetain)       \
	X(cuDeviceTotalMem)               \
	X(cuDriverGetVersion)             \
	X(cuEventCreate)                  \
	X(cuEventDestroy)                 \
	X(cuEventQuery)                   \
	X(cuEventRecord)                  \
	X(cuEventSynchronize)             \
	X(cuGetErrorName)                 \
	X(cuGetErrorString)               \
	X(cuInit)                         \
	X(cuIpcCloseMemHandle)            \
	X(cuIpcGetMemHandle)              \
	X(cuIpcOpenMemHandle)             \
	X(cuLaunchKernel)                 \
	X(cuMemAddressFree)               \
	X(cuMemAddressReserve)            \
	X(cuMemAlloc)                     \
	X(cuMemCreate)                    \
	X(cuMemExportToShareableHandle)   \
	X(cuMemFree)                      \
	X(cuMemFreeHost)                  \
	X(cuMemGetAccess)                 \
	X(cuMemGetAddressRange)           \
	X(cuMemGetAllocationGranularity)  \
	X(cuMemGetInfo)                   \
	X(cuMemHostAlloc)                 \
	X(cuMemHostRegister)              \
	X(cuMemHostUnregister)            \
	X(cuMemImportFromShareableHandle) \
	X(cuMemMap)                       \
	X(cuMemRelease)                   \
	X(cuMemRetainAllocationHandle)    \
	X(cuMemSetAccess)                 \
	X(cuMemUnmap)                     \
	X(cuMemcpyDtoDAsync)              \
	X(cuMemcpyDtoHAsync)              \
	X(cuMemcpyHtoDAsync)              \
	X(cuMemsetD8Async)                \
	X(cuModuleGetFunction)            \
	X(cuModuleLoadData)               \
	X(cuModuleUnload)                 \
	X(cuPointerGetAttribute)          \
	X(cuPointerGetAttributes)         \
	X(cuStreamCreate)                 \
	X(cuStreamDestroy)                \
	X(cuStreamGetCtx)                 \
	X(cuStreamIsCapturing)            \
	X(cuStreamSynchronize)            \
	X(cuThreadExchangeStreamCaptureMode)

typedef __typeof__(cuPointerGetAttributes) pointer_query_call;

struct driver {
	int version; /* 12040 is CUDA 12.4 */
#define X(name) __typeof__(name) *(name);
	DRIVER_CALLS(X)
#undef X
	CUresult (*cuCtxRecordEvent)(CUcontext context, CUevent event); /* NULL before CUDA 12.5 */
};

/* Constant once driver_start() has succeeded. The driver is never unloaded. */
extern struct driver driver;
/* Set on finding that there is no driver, or that it has no GPU. */
extern atomic_bool driver_absent;

/* Loads and initialises the driver. Any thread may call this, any number of times. */
int driver_start(struct error *error);

/*
 * Makes @context current until driver_leave(), and relaxes this thread's capture mode meanwhile.
 * tcopy's work is never part of a program's graph, but by default an allocation or a wait on any
 * thread would ruin the capture of one.
 */
CUresult driver_enter(CUcontext context);
void driver_leave(void);

/* Whether using @stream would join a graph's capture. Asking does no harm. Needs a context. */
bool driver_is_capturing(CUstream stream);
int driver_check_not_capturing(CUstream stream, struct error *error);

/*
 * Waits for an event behind the program's own work, which may take for ever, with this thread's
 * patience. No context may be entered. Returns -1 if that runs out, and else sets the result.
 */
int driver_await(CUcontext context, CUevent event, CUresult *result, struct error *error);

/* A child forked after CUDA started must not call the driver at all. */
bool driver_is_forked(void);
int driver_check_not_forked(struct error *error);

/* "out of memory (CUDA_ERROR_OUT_OF_MEMORY)". */
struct text driver_result_text(CUresult result);

/* "12.4". */
struct text driver_version_text(int version);
