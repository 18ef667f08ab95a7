/* gpu-hold makes a context on the first GPU, says "ready", and keeps it until its input ends. */
#include <stdio.h>
#include <stdlib.h>

#include "src/device/cuda/driver.h"

int main(void)
{
	struct error error;
	CUcontext context;
	CUdevice device;
	CUresult result;

	if (driver_start(&error) < 0) {
		puts(error.message);
		return EXIT_FAILURE;
	}
	result = driver.cuDeviceGet(&device, 0);
	if (result == CUDA_SUCCESS)
		result = driver.cuDevicePrimaryCtxRetain(&context, device);
	if (result != CUDA_SUCCESS) {
		printf("cannot make a context: %s\n", driver_result_text(result).chars);
		return EXIT_FAILURE;
	}

	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return EXIT_SUCCESS;
}
