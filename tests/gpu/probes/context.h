/* The driver and the first GPU, for a program in which any failed call is the end. */
#pragma once

#include "src/device/cuda/driver.h"
#include "tests/gpu/probes/peer.h"

/* Calls that tcopy itself does not make. */
#define EXTRA_CALLS(X)               \
	X(cuCtxGetCurrent)           \
	X(cuMemGetAddressRange)      \
	X(cuMemHostGetDevicePointer) \
	X(cuMemHostRegister)         \
	X(cuMemHostUnregister)       \
	X(cuPointerGetAttribute)     \
	X(cuStreamWaitValue64)       \
	X(cuStreamWriteValue64)

extern struct extra_calls {
#define X(name) __typeof__(name) *(name);
	EXTRA_CALLS(X)
#undef X
} extra;

extern CUdevice context_device;

/* must(driver.cuMemFree, address) */
#define must(call, ...) require_success((call)(__VA_ARGS__), #call, __FILE__, __LINE__)
void require_success(CUresult result, const char *call, const char *file, int line);

/* Starts the driver, and makes no context. */
void context_load_driver(void);
/* Starts the driver, and makes the GPU's primary context current for good. */
CUcontext context_start(void);

/* NULL if the driver has no such symbol. */
void *context_find_symbol(const char *name);
bool context_has(CUdevice_attribute attribute);
size_t context_free_bytes(void);
/* Waits for all queued work. A failure says that it came @during something. */
void context_finish(const char *during);
/* An event like tcopy's, whose waiters sleep. */
CUevent context_new_event(void);
