#include "bench/gpu_support.h"

#include <err.h>
#include <stdlib.h>

void check_cuda(const char *name, CUresult result)
{
	if (result != CUDA_SUCCESS)
		errx(EXIT_FAILURE, "%s: %s", name, driver_result_text(result).chars);
}

void start_cuda(void)
{
	struct error error;
	CUcontext context;
	CUdevice device;

	if (driver_start(&error) < 0)
		errx(EXIT_FAILURE, "%s", error.message);
	CUDA(cuDeviceGet, &device, 0);
	CUDA(cuDevicePrimaryCtxRetain, &context, device);
	CUDA(cuCtxPushCurrent, context);
}
