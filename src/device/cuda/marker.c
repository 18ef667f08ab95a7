/* A marker is an event in the stream's own context, which need not be one that tcopy uses. */
#include <stdlib.h>

#include "src/device/cuda/gpu.h"
#include "src/device/cuda/private.h"

struct marker {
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
	if (stream && stream != CUDA_STREAM_LEGACY && stream != CUDA_STREAM_PER_THREAD) {
		if (driver_start(error) < 0)
			return -1;
		return marker_call(error, cuStreamGetCtx, stream, context);
	}

	if (!gpu || device_is_host(gpu))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a default stream belongs to a GPU, and none is involved");
	if (gpu_enter(gpu_of(gpu), error) < 0)
		return -1;
	*context = gpu_of(gpu)->context;
	return gpu_leave(0);
}

static int enter(const struct marker *marker, struct error *error)
{
	if (driver_check_not_forked(error) < 0)
		return -1;
	return check("cuCtxPushCurrent", driver_enter(marker->context), error);
}

static int record(struct marker *marker, CUstream stream, struct error *error)
{
	CUevent event;

	if (driver_is_capturing(stream))
		return error_set(error, ERROR_CONFLICT,
		                 "the stream is capturing a CUDA graph, which cannot hold tcopy's "
		                 "work: do this before or after the capture");
	if (marker_call(error, cuEventCreate, &event, GPU_EVENT_FLAGS) < 0)
		return -1;
	marker->event = event;
	return marker_call(error, cuEventRecord, event, stream);
}

int cuda_marker_new(struct device *gpu, void *stream, struct marker **markerp, struct error *error)
{
	struct marker *marker = calloc(1, sizeof(*marker));

	if (!marker)
		return error_no_memory(error);

	if (find_context(gpu, stream, &marker->context, error) < 0 || enter(marker, error) < 0 ||
	    gpu_leave(record(marker, stream, error)) < 0) {
		cuda_marker_free(marker);
		return -1;
	}

	*markerp = marker;
	return 0;
}

int cuda_marker_wait(struct marker *marker, struct error *error)
{
	CUresult result;

	if (driver_check_not_forked(error) < 0 ||
	    driver_await(marker->context, marker->event, &result, error) < 0)
		return -1;
	return check("a wait", result, error);
}

void cuda_marker_free(struct marker *marker)
{
	struct error ignored;

	if (marker && marker->event && enter(marker, &ignored) == 0) {
		driver.cuEventDestroy(marker->event);
		gpu_leave(0);
	}
	free(marker);
}
