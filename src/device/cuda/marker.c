/*
 * A marker is an event in the stream's own context, which need not be one that tcopy uses.
 * STREAM_DEFAULT and STREAM_PER_THREAD are CUDA's own numbers, and go to the driver as they are.
 */
#include <stdlib.h>

#include "src/device/cuda/gpu.h"
#include "src/device/cuda/private.h"
#include "src/device/cuda/probe.h"

struct event_marker {
	struct marker base;
	CUcontext context;
	CUevent event;
};

static int check(const char *call, CUresult result, struct error *error)
{
	if (result == CUDA_SUCCESS)
		return 0;
	return error_set(error, ERROR_DEVICE, "%s failed on the caller's stream: %s", call,
	                 driver_result_text(result).chars);
}

#define marker_call(error, name, ...) check(#name, driver.name(__VA_ARGS__), error)

static int find_context(struct device *gpu, void *stream, CUcontext *context, struct error *error)
{
	if (!stream_is_default(stream)) {
		if (driver_start(error) < 0)
			return -1;
		return marker_call(error, cuStreamGetCtx, stream, context);
	}

	if (gpu_enter(gpu_of(gpu), error) < 0)
		return -1;
	*context = gpu_of(gpu)->context;
	return gpu_leave(0);
}

static int enter(const struct event_marker *marker, struct error *error)
{
	if (driver_check_not_forked(error) < 0)
		return -1;
	return check("cuCtxPushCurrent", driver_enter(marker->context), error);
}

static int record(struct event_marker *marker, CUstream stream, struct error *error)
{
	CUevent event;

	if (driver_check_not_capturing(stream, error) < 0 ||
	    marker_call(error, cuEventCreate, &event, GPU_EVENT_FLAGS) < 0)
		return -1;
	marker->event = event;
	return marker_call(error, cuEventRecord, event, stream);
}

int cuda_marker_new(struct device *gpu, void *stream, struct marker **markerp, struct error *error)
{
	struct event_marker *marker = calloc(1, sizeof(*marker));

	if (!marker)
		return error_no_memory(error);

	marker->base.backend = &cuda_backend;
	if (find_context(gpu, stream, &marker->context, error) < 0 || enter(marker, error) < 0 ||
	    gpu_leave(record(marker, stream, error)) < 0) {
		cuda_marker_free(&marker->base);
		return -1;
	}

	*markerp = &marker->base;
	return 0;
}

bool cuda_marker_is_on(const struct marker *base, struct device *gpu)
{
	return CONTAINER_OF(base, struct event_marker, base)->context == gpu_of(gpu)->context;
}

int cuda_marker_renew(struct marker *base, void *stream, struct error *error)
{
	struct event_marker *marker = CONTAINER_OF(base, struct event_marker, base);

	if (enter(marker, error) < 0)
		return -1;
	return gpu_leave(marker_call(error, cuEventRecord, marker->event, stream));
}

int cuda_marker_wait(struct marker *base, struct error *error)
{
	struct event_marker *marker = CONTAINER_OF(base, struct event_marker, base);
	CUresult result;

	if (driver_check_not_forked(error) < 0 ||
	    driver_await(marker->context, marker->event, &result, error) < 0)
		return -1;
	return check("a wait", result, error);
}

void cuda_marker_free(struct marker *base)
{
	struct event_marker *marker = CONTAINER_OF(base, struct event_marker, base);
	struct error ignored;

	if (marker->event && enter(marker, &ignored) == 0) {
		driver.cuEventDestroy(marker->event);
		gpu_leave(0);
	}
	free(marker);
}
