#include "bench/gpu_support.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

void check(tcopy_status status)
{
	if (status != TCOPY_OK)
		errx(EXIT_FAILURE, "%s", tcopy_last_error());
}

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

bool samples_add(struct samples *samples)
{
	int64_t now = now_ns();

	samples->ns[samples->count++] = now - samples->start_ns;
	return samples->count < MIN_RUNS || (samples->count < MAX_RUNS && now < samples->end_ns);
}

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

void samples_print(struct samples *samples, const char *name, int64_t n_bytes)
{
	size_t middle = samples->count / 2;
	double ns;

	qsort(samples->ns, samples->count, sizeof(int64_t), compare);
	ns = (double)samples->ns[middle];
	printf("figure %s %.1f %s\n", name, n_bytes ? (double)n_bytes / ns : ns / 1000,
	       n_bytes ? "GB/s" : "us");
}
