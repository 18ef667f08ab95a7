/*
 * One GPU and its primary context, which it shares with the rest of the process. Every operation
 * calls the driver between gpu_enter() and gpu_leave(), so a caller's own context stays current.
 */
#pragma once

#include <pthread.h>

#include "src/device/cuda/driver.h"
#include "src/device/device.h"

/* Waiters on such an event sleep; by default they would spin. */
#define GPU_EVENT_FLAGS (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)

struct gpu {
	struct device device;
	CUdevice handle;
	bool has_rdma;              /* its VMM memory can be registered with a network adapter */
	pthread_mutex_t lock;       /* held while either of the next two is made */
	_Atomic(CUcontext) context; /* NULL until first used */
	struct module *module;      /* NULL until the first stream */

	_Atomic uint64_t enabled_peers; /* 1 << handle, for each whose context this one may use */
	pthread_mutex_t shared_lock;    /* held by the stream's borrower */
	struct stream *shared_stream;   /* NULL until first borrowed */
};

static inline struct gpu *gpu_of(struct device *device)
{
	return CONTAINER_OF(device, struct gpu, device);
}

static inline CUmemLocation gpu_location(const struct gpu *gpu)
{
	return (CUmemLocation){ .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->handle };
}

/* Makes the GPU's context current on this thread, until gpu_leave(). */
int gpu_enter(struct gpu *gpu, struct error *error);

/* Returns @r, so that it can end an operation. */
static inline int gpu_leave(int r)
{
	driver_leave();
	return r;
}

/* Words a failed call, and marks the GPU lost if only a new process can recover. */
void gpu_report(struct gpu *gpu, const char *call, CUresult result, uint64_t n_bytes_wanted,
                struct error *error);

static inline int gpu_check(struct gpu *gpu, const char *call, CUresult result,
                            uint64_t n_bytes_wanted, struct error *error)
{
	if (result == CUDA_SUCCESS)
		return 0;
	gpu_report(gpu, call, result, n_bytes_wanted, error);
	return -1;
}

/* Calls the driver: gpu_call(gpu, error, cuMemFree, address). */
#define gpu_call(gpu, error, name, ...) gpu_check(gpu, #name, driver.name(__VA_ARGS__), 0, error)
/* The same, for a call that takes @n_bytes of the GPU's memory. */
#define gpu_call_allocating(gpu, n_bytes, error, name, ...) \
	gpu_check(gpu, #name, driver.name(__VA_ARGS__), n_bytes, error)
/* The same, for a destructor: it has nobody to tell, but may be the first to meet a fatal error. */
#define gpu_call_freeing(gpu, name, ...) \
	((void)gpu_check(gpu, #name, driver.name(__VA_ARGS__), 0, NULL))

/* Needs the GPU entered. */
int gpu_event_new(struct gpu *gpu, CUevent *eventp, struct error *error);

uint64_t gpu_count_free(struct device *device);
int gpu_quiesce(struct device *device, struct error *error);
