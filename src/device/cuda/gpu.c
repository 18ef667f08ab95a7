#include "src/device/cuda/gpu.h"

/* After these, cuda.h says, "the process must be terminated and relaunched". */
static bool is_sticky(CUresult result)
{
	switch (result) {
	case CUDA_ERROR_ASSERT:
	case CUDA_ERROR_ECC_UNCORRECTABLE:
	case CUDA_ERROR_EXTERNAL_DEVICE:
	case CUDA_ERROR_HARDWARE_STACK_ERROR:
	case CUDA_ERROR_ILLEGAL_ADDRESS:
	case CUDA_ERROR_ILLEGAL_INSTRUCTION:
	case CUDA_ERROR_INVALID_ADDRESS_SPACE:
	case CUDA_ERROR_INVALID_PC:
	case CUDA_ERROR_LAUNCH_FAILED:
	case CUDA_ERROR_LAUNCH_TIMEOUT:
	case CUDA_ERROR_MISALIGNED_ADDRESS:
	case CUDA_ERROR_MPS_CLIENT_TERMINATED:
	case CUDA_ERROR_NVLINK_UNCORRECTABLE:
#if CUDA_VERSION >= 12080
	case CUDA_ERROR_CONTAINED:
	case CUDA_ERROR_TENSOR_MEMORY_LEAK:
#endif
		return true;
	default:
		return false;
	}
}

void gpu_report(struct gpu *gpu, const char *call, CUresult result, uint64_t n_bytes_wanted,
                struct error *error)
{
	bool full = result == CUDA_ERROR_OUT_OF_MEMORY;
	struct text detail = { "" };
	size_t n_free;
	size_t n_total;

	if (is_sticky(result)) {
		gpu->device.lost = true;
		text_append(&detail, "; the GPU is unusable until this process ends");
	}
	if (!error)
		return;

	if (full && n_bytes_wanted) {
		text_append(&detail, ": needs %s", text_size(n_bytes_wanted).chars);
		if (driver.cuMemGetInfo(&n_free, &n_total) == CUDA_SUCCESS)
			text_append(&detail, ", with %s of %s free", text_size(n_free).chars,
			            text_size(n_total).chars);
	}
	error_format(error, full ? ERROR_OUT_OF_MEMORY : ERROR_DEVICE, "%s failed on %s: %s%s",
	             call, device_text(&gpu->device).chars, driver_result_text(result).chars,
	             detail.chars);
}

static int retain_context(struct gpu *gpu, struct error *error)
{
	CUcontext context;
	int r = 0;

	pthread_mutex_lock(&gpu->lock);
	if (!gpu->context) {
		r = gpu_call(gpu, error, cuDevicePrimaryCtxRetain, &context, gpu->handle);
		if (r == 0)
			gpu->context = context;
		gpu->device.is_started = r == 0;
	}
	pthread_mutex_unlock(&gpu->lock);
	return r;
}

int gpu_enter(struct gpu *gpu, struct error *error)
{
	if (driver_check_not_forked(error) < 0)
		return -1;
	if (!gpu->context && retain_context(gpu, error) < 0)
		return -1;
	return gpu_check(gpu, "cuCtxPushCurrent", driver_enter(gpu->context), 0, error);
}

int gpu_event_new(struct gpu *gpu, CUevent *eventp, struct error *error)
{
	CUevent event;

	if (gpu_call(gpu, error, cuEventCreate, &event, GPU_EVENT_FLAGS) < 0)
		return -1;

	*eventp = event;
	return 0;
}

/*
 * Gives an event behind all the context's work. A driver that cannot record that does the wait here
 * and now, by cuCtxSynchronize(), which spins and cannot be ended; the event then stays NULL.
 */
static int mark_context(struct gpu *gpu, CUevent *event, struct error *error)
{
	/* The wait would ruin any capture, but CUDA reveals only one on a blocking stream. */
	if (driver_is_capturing(CU_STREAM_LEGACY))
		return error_set(error, ERROR_CONFLICT,
		                 "cannot wait for %s while a CUDA graph is being captured",
		                 device_text(&gpu->device).chars);
	if (!driver.cuCtxRecordEvent)
		return gpu_check(gpu, "cuCtxSynchronize", driver.cuCtxSynchronize(), 0, error);
	if (gpu_event_new(gpu, event, error) < 0)
		return -1;
	return gpu_call(gpu, error, cuCtxRecordEvent, gpu->context, *event);
}

uint64_t gpu_count_free(struct device *device)
{
	size_t n_free, n_total;
	struct error ignored;

	if (gpu_enter(gpu_of(device), &ignored) < 0 ||
	    gpu_leave(gpu_call(gpu_of(device), &ignored, cuMemGetInfo, &n_free, &n_total)) < 0)
		return 0;
	return n_free;
}

int gpu_quiesce(struct device *device, struct error *error)
{
	struct gpu *gpu = gpu_of(device);
	CUevent event = NULL;
	struct error later;
	CUresult result;
	int r = gpu_enter(gpu, error) < 0 ? -1 : gpu_leave(mark_context(gpu, &event, error));

	if (r == 0 && event)
		r = driver_await(gpu->context, event, &result, error) < 0
		            ? -1
		            : gpu_check(gpu, "a wait for its work", result, 0, error);
	if (event && gpu_enter(gpu, &later) == 0) {
		gpu_call_freeing(gpu, cuEventDestroy, event);
		gpu_leave(0);
	}
	return r;
}
