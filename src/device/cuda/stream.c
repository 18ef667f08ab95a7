/*
 * Streams are non-blocking, so they neither wait for an application's default stream nor hold it
 * up. Waits go through events, because only an event can ask to sleep instead of spin.
 */
#include "src/device/cuda/stream.h"

#include <stdlib.h>

#include "src/copy/chunks.h"
#include "src/device/cuda/launch.h"
#include "src/device/cuda/module.h"

struct slot {
	struct staging staging;
	CUevent idle; /* recorded by the last staging_put */
};

struct gpu_stream {
	struct stream base;
	struct gpu *gpu;
	CUstream handle;
	CUevent drained;
	struct slot slots[STAGING_COUNT];
};

static struct gpu_stream *stream_of(struct stream *base)
{
	return CONTAINER_OF(base, struct gpu_stream, base);
}

static int drain(struct gpu_stream *stream, struct error *error)
{
	struct gpu *gpu = stream->gpu;

	if (gpu_call(gpu, error, cuEventRecord, stream->drained, stream->handle) == 0 &&
	    gpu_call(gpu, error, cuEventSynchronize, stream->drained) == 0)
		return 0;

	/* The caller may free the memory next, so even a failed wait must leave nothing running. */
	gpu_call_freeing(gpu, cuStreamSynchronize, stream->handle);
	return -1;
}

static int slot_init(struct gpu *gpu, struct slot *slot, struct error *error)
{
	CUdeviceptr scratch;
	void *host;

	if (gpu_call(gpu, error, cuMemHostAlloc, &host, STAGING_BYTES, 0) < 0)
		return error_prefix(error, "cannot pin %s of host memory",
		                    text_size(STAGING_BYTES).chars);
	slot->staging.host = (uintptr_t)host;

	if (gpu_call_allocating(gpu, STAGING_BYTES, error, cuMemAlloc, &scratch, STAGING_BYTES) < 0)
		return -1;
	slot->staging.scratch = scratch;
	return gpu_event_new(gpu, &slot->idle, error);
}

static void slot_deinit(struct gpu *gpu, struct slot *slot)
{
	if (slot->staging.host)
		gpu_call_freeing(gpu, cuMemFreeHost, (void *)slot->staging.host);
	if (slot->staging.scratch)
		gpu_call_freeing(gpu, cuMemFree, slot->staging.scratch);
	if (slot->idle)
		gpu_call_freeing(gpu, cuEventDestroy, slot->idle);
}

static void stream_deinit(struct gpu_stream *stream)
{
	struct error ignored;

	if (stream->handle) {
		drain(stream, &ignored);
		gpu_call_freeing(stream->gpu, cuStreamDestroy, stream->handle);
	}
	for (size_t i = 0; i < STAGING_COUNT; i++)
		slot_deinit(stream->gpu, &stream->slots[i]);
	if (stream->drained)
		gpu_call_freeing(stream->gpu, cuEventDestroy, stream->drained);
}

/* Staging is made now, so that a full GPU can never stop a copy half way. */
static int stream_init(struct gpu_stream *stream, struct error *error)
{
	struct gpu *gpu = stream->gpu;
	int r = gpu_load_module(gpu, error);

	for (size_t i = 0; r == 0 && i < STAGING_COUNT; i++)
		r = slot_init(gpu, &stream->slots[i], error);
	if (r == 0)
		r = gpu_event_new(gpu, &stream->drained, error);
	if (r == 0)
		r = gpu_call(gpu, error, cuStreamCreate, &stream->handle, CU_STREAM_NON_BLOCKING);
	if (r < 0)
		stream_deinit(stream);
	return r;
}

int gpu_stream_new(struct device *device, struct stream **streamp, struct error *error)
{
	struct gpu_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return error_no_memory(error);

	*stream = (struct gpu_stream){ .base = { device }, .gpu = gpu_of(device) };
	if (gpu_enter(stream->gpu, error) < 0 || gpu_leave(stream_init(stream, error)) < 0) {
		free(stream);
		return -1;
	}

	*streamp = &stream->base;
	return 0;
}

void gpu_stream_free(struct stream *base)
{
	struct gpu_stream *stream;
	struct error ignored;

	if (!base)
		return;

	stream = stream_of(base);
	if (gpu_enter(stream->gpu, &ignored) == 0) {
		stream_deinit(stream);
		gpu_leave(0);
	}
	free(stream);
}

int gpu_synchronise(struct stream *base, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(drain(stream, error));
}

int gpu_zero(struct stream *base, uintptr_t address, uint64_t n_bytes, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(
		gpu_call(stream->gpu, error, cuMemsetD8Async, address, 0, n_bytes, stream->handle));
}

static int queue_kernels(struct gpu_stream *stream, const struct plan *plan, struct error *error)
{
	struct launch launches[LAUNCH_MAX_COUNT];
	size_t n_launches = launch_choose(plan, launches);
	struct gpu *gpu = stream->gpu;

	for (struct launch *launch = launches; launch < launches + n_launches; launch++)
		if (gpu_call(gpu, error, cuLaunchKernel, gpu->module->functions[launch->kernel],
		             launch->n_blocks, 1, 1, KERNEL_THREADS, 1, 1, 0, stream->handle,
		             (void *[]){ &launch->arguments }, NULL) < 0)
			return -1;
	return 0;
}

static int queue_copy(struct gpu_stream *stream, const struct plan *plan, struct error *error)
{
	struct chunks chunks;
	struct plan chunk;

	if (plan_kind(plan) == PLAN_DENSE)
		return gpu_call(stream->gpu, error, cuMemcpyDtoDAsync, plan->dst.address,
		                plan->src.address, plan->n_elements * dtype_size(plan->dst.dtype),
		                stream->handle);
	if (launch_check(plan, error) < 0)
		return -1;

	chunks_init(&chunks, plan, LAUNCH_MAX_BYTES);
	for (int64_t i = 0; i < chunks.count; i++) {
		chunks_get(&chunks, i, &chunk);
		if (queue_kernels(stream, &chunk, error) < 0)
			return -1;
	}
	return 0;
}

int gpu_copy(struct stream *base, const struct plan *plan, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(queue_copy(stream, plan, error));
}

int gpu_staging_get(struct stream *base, unsigned index, struct staging *staging,
                    struct error *error)
{
	struct gpu_stream *stream = stream_of(base);
	struct slot *slot = &stream->slots[index];
	int r;

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;

	r = gpu_call(stream->gpu, error, cuEventSynchronize, slot->idle);
	if (r == 0)
		*staging = slot->staging;
	return gpu_leave(r);
}

int gpu_staging_put(struct stream *base, unsigned index, struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(gpu_call(stream->gpu, error, cuEventRecord, stream->slots[index].idle,
	                          stream->handle));
}

int gpu_upload(struct stream *base, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
               struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(gpu_call(stream->gpu, error, cuMemcpyHtoDAsync, dst, (const void *)src,
	                          n_bytes, stream->handle));
}

int gpu_download(struct stream *base, uintptr_t dst, uintptr_t src, uint64_t n_bytes,
                 struct error *error)
{
	struct gpu_stream *stream = stream_of(base);

	if (gpu_enter(stream->gpu, error) < 0)
		return -1;
	return gpu_leave(gpu_call(stream->gpu, error, cuMemcpyDtoHAsync, (void *)dst, src, n_bytes,
	                          stream->handle));
}
