/* Finds the GPUs, and gives each the table of operations. */
#include "src/device/cuda/probe.h"

#include <stdlib.h>
#include <string.h>

#include "src/device/cuda/memory.h"
#include "src/device/cuda/module.h"
#include "src/device/cuda/reach.h"
#include "src/device/cuda/stream.h"

static void gpu_free(struct device *device)
{
	struct gpu *gpu = gpu_of(device);
	struct error ignored;

	gpu_stream_free(gpu->shared_stream);
	if (gpu->module && gpu_enter(gpu, &ignored) == 0) {
		gpu_unload_module(gpu);
		gpu_leave(0);
	}
	if (gpu->context && driver_check_not_forked(&ignored) == 0)
		gpu_call_freeing(gpu, cuDevicePrimaryCtxRelease, gpu->handle);
	free(gpu->module);
	free(gpu);
}

static const struct device_ops gpu_ops = {
	.free = gpu_free,
	.allocate = gpu_allocate,
	.export = gpu_export,
	.import = gpu_import,
	.release = gpu_release,
	.count_free = gpu_count_free,
	.quiesce = gpu_quiesce,
	.stream_new = gpu_stream_new,
	.stream_free = gpu_stream_free,
	.synchronise = gpu_synchronise,
	.pace = gpu_pace,
	.commit = gpu_zero, /* GPU memory is real from the start, but not zero */
	.zero = gpu_zero,
	.copy = gpu_copy,
	.move = gpu_move,
	.write_small = gpu_write_small,
	.pin = gpu_pin,
	.unpin = gpu_unpin,
	.reach = gpu_reach,
	.stream_borrow = gpu_stream_borrow,
	.stream_return = gpu_stream_return,
	.staging_mark = gpu_staging_mark,
	.staging_wait = gpu_staging_wait,
	.upload = gpu_upload,
	.download = gpu_download,
};

static int describe(struct gpu *gpu, struct error *error)
{
	struct device *device = &gpu->device;
	size_t n_bytes;
	CUuuid uuid;

	if (gpu_call(gpu, error, cuDeviceGet, &gpu->handle, device->ordinal) < 0 ||
	    gpu_call(gpu, error, cuDeviceGetUuid, &uuid, gpu->handle) < 0 ||
	    gpu_call(gpu, error, cuDeviceGetName, device->model, sizeof(device->model) - 1,
	             gpu->handle) < 0 ||
	    gpu_call(gpu, error, cuDeviceTotalMem, &n_bytes, gpu->handle) < 0)
		return -1;

	memcpy(device->id.bytes, uuid.bytes, sizeof(device->id.bytes));
	device->n_bytes = n_bytes;
	return gpu_probe_memory(gpu, error);
}

static int gpu_new(int ordinal, struct device **devicep, struct error *error)
{
	struct gpu *gpu = malloc(sizeof(*gpu));

	if (!gpu)
		return error_no_memory(error);

	*gpu = (struct gpu){
		.device = backend_device(&cuda_backend, &gpu_ops, ordinal),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.shared_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (describe(gpu, error) < 0) {
		free(gpu);
		return -1;
	}

	*devicep = &gpu->device;
	return 0;
}

int cuda_probe(struct device *devices[MAX_GPUS], size_t *n_devices, struct error *error)
{
	struct device *found[MAX_GPUS];
	CUresult result;
	int count;

	if (driver_start(error) < 0)
		return -1;

	result = driver.cuDeviceGetCount(&count);
	if (result != CUDA_SUCCESS)
		return error_set(error, ERROR_DEVICE, "cuDeviceGetCount failed: %s",
		                 driver_result_text(result).chars);
	if (count <= 0) {
		driver_absent = true;
		return error_set(error, ERROR_UNSUPPORTED, "the NVIDIA driver finds no GPU");
	}

	count = MIN(count, MAX_GPUS);
	for (int i = 0; i < count; i++) {
		if (gpu_new(i, &found[i], error) < 0) {
			while (i > 0)
				gpu_free(found[--i]);
			return -1;
		}
	}

	for (int i = 0; i < count; i++)
		devices[i] = found[i];
	*n_devices = (size_t)count;
	return 0;
}

bool cuda_is_absent(void)
{
	return driver_absent;
}

bool cuda_is_forked(void)
{
	return driver_is_forked();
}
