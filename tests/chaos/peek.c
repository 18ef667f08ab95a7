#include "tests/chaos/peek.h"

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static bool call_driver(const char *name, uintptr_t a, uintptr_t b, uintptr_t c)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
	int (*set_current)(void *) = dlsym(driver, "cuCtxSetCurrent");
	int (*function)(uintptr_t, uintptr_t, uintptr_t) = dlsym(driver, name);
	void *context;

	return retain(&context, 0) == 0 && set_current(context) == 0 && function(a, b, c) == 0;
}

bool peek(const char *device, const void *mapped, void *bytes, size_t n_bytes)
{
	if (strcmp(device, "cpu") != 0)
		return call_driver("cuMemcpyDtoH_v2", (uintptr_t)bytes, (uintptr_t)mapped, n_bytes);

	memcpy(bytes, mapped, n_bytes);
	return true;
}

bool poke(const char *device, void *mapped, const void *bytes, size_t n_bytes)
{
	if (strcmp(device, "cpu") != 0)
		return call_driver("cuMemcpyHtoD_v2", (uintptr_t)mapped, (uintptr_t)bytes, n_bytes);

	memcpy(mapped, bytes, n_bytes);
	return true;
}

void *own_memory_new(const char *device, size_t n_bytes)
{
	void *memory = NULL;

	if (strcmp(device, "cpu") == 0)
		return malloc(n_bytes);
	return call_driver("cuMemAlloc_v2", (uintptr_t)&memory, n_bytes, 0) ? memory : NULL;
}

void own_memory_free(const char *device, void *memory)
{
	if (strcmp(device, "cpu") == 0)
		free(memory);
	else
		call_driver("cuMemFree_v2", (uintptr_t)memory, 0, 0);
}
