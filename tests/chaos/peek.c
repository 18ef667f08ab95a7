#include "tests/chaos/peek.h"

#include <dlfcn.h>
#include <string.h>

static bool peek_gpu(void *driver, const void *mapped, void *bytes, size_t n_bytes)
{
	int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
	int (*set_current)(void *) = dlsym(driver, "cuCtxSetCurrent");
	int (*download)(void *, const void *, size_t) = dlsym(driver, "cuMemcpyDtoH_v2");
	void *context;

	return retain(&context, 0) == 0 && set_current(context) == 0 &&
	       download(bytes, mapped, n_bytes) == 0;
}

bool peek(const char *device, const void *mapped, void *bytes, size_t n_bytes)
{
	if (strcmp(device, "cpu") != 0)
		return peek_gpu(dlopen("libcuda.so.1", RTLD_NOW), mapped, bytes, n_bytes);

	memcpy(bytes, mapped, n_bytes);
	return true;
}
