#include "tests/gpu/probes/context.h"

#include <dlfcn.h>
#include <string.h>

#define STRING(name) #name

struct extra_calls extra;
CUdevice context_device;

void require_success(CUresult result, const char *call, const char *file, int line)
{
	if (result != CUDA_SUCCESS)
		fail("%s failed at %s:%d: %s", strchr(call, '.') + 1, basename(file), line,
		     driver_result_text(result).chars);
}

void *context_find_symbol(const char *name)
{
	return dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

static void *find_call(const char *name)
{
	void *call = context_find_symbol(name);

	if (!call)
		fail("the NVIDIA driver has no %s", name);
	return call;
}

void context_load_driver(void)
{
	struct error error;

	if (driver_start(&error) < 0)
		fail("%s", error.message);
#define X(name) extra.name = find_call(STRING(name));
	EXTRA_CALLS(X)
#undef X
	must(driver.cuDeviceGet, &context_device, 0);
}

CUcontext context_start(void)
{
	CUcontext context;

	context_load_driver();
	must(driver.cuDevicePrimaryCtxRetain, &context, context_device);
	must(driver.cuCtxPushCurrent, context);
	return context;
}

bool context_has(CUdevice_attribute attribute)
{
	int value;

	must(driver.cuDeviceGetAttribute, &value, attribute, context_device);
	return value != 0;
}

size_t context_free_bytes(void)
{
	size_t n_free;
	size_t n_total;

	must(driver.cuMemGetInfo, &n_free, &n_total);
	return n_free;
}

void context_finish(const char *during)
{
	CUresult result = driver.cuCtxSynchronize();

	if (result != CUDA_SUCCESS)
		fail("the GPU failed during %s: %s", during, driver_result_text(result).chars);
}

CUevent context_new_event(void)
{
	CUevent event;

	must(driver.cuEventCreate, &event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
	return event;
}
