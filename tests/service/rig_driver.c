/* The rig's own use of the CUDA driver, as a caller of tcopy would make it. */
#include <dlfcn.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define STREAM_NON_BLOCKING 1

static sem_t released;

bool rig_driver_is_loaded(void)
{
	return dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL;
}

void *rig_cuda_symbol(const char *name)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	void *symbol = driver ? dlsym(driver, name) : NULL;

	ck_assert_msg(symbol, "no %s: %s", name, dlerror());
	return symbol;
}

uint64_t rig_driver_count(const char *name)
{
	return ((uint64_t(*)(const char *))rig_cuda_symbol("standin_count"))(name);
}

void rig_occupy_gpus(int first_mib, int second_mib)
{
	char path[sizeof(rig.folder) + 8];

	snprintf(path, sizeof(path), "%s/taken", rig.folder);
	shell_ok("echo %d %d >%s.new && mv %s.new %s", first_mib, second_mib, path, path, path);
	setenv("STANDIN_TAKEN", path, 1);
}

/* Integers and pointers travel in registers, so one prototype serves all these functions. */
static int call_driver(const char *function, uintptr_t a, uintptr_t b, uintptr_t c)
{
	return ((int (*)(uintptr_t, uintptr_t, uintptr_t))rig_cuda_symbol(function))(a, b, c);
}

int rig_cuda(const char *function, uintptr_t a, uintptr_t b, uintptr_t c)
{
	static void *context;

	if (!context) {
		ck_assert_int_eq(call_driver("cuInit", 0, 0, 0), 0);
		ck_assert_int_eq(call_driver("cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0, 0),
		                 0);
	}
	ck_assert_int_eq(call_driver("cuCtxSetCurrent", (uintptr_t)context, 0, 0), 0);
	return call_driver(function, a, b, c);
}

void *rig_stream_new(void)
{
	void *stream = NULL;

	ck_assert_int_eq(rig_cuda("cuStreamCreate", (uintptr_t)&stream, STREAM_NON_BLOCKING, 0), 0);
	return stream;
}

void rig_stream_free(void *stream)
{
	ck_assert_int_eq(rig_cuda("cuStreamDestroy_v2", (uintptr_t)stream, 0, 0), 0);
}

void rig_stream_fill(void *stream, void *memory, uint8_t value, size_t n_bytes)
{
	int (*fill)(void *, uint8_t, size_t, void *) = rig_cuda_symbol("cuMemsetD8Async");

	ck_assert_int_eq(fill(memory, value, n_bytes, stream), 0);
}

static void wait_for_release(void *unused UNUSED)
{
	while (sem_wait(&released) < 0)
		;
}

/* The GPU bundle leaves the stand-in's own tests out, but may still be tried on it. */
static bool driver_can_hold(void)
{
	return dlsym(dlopen("libcuda.so.1", RTLD_NOW), "standin_hold") != NULL;
}

void rig_stream_hold(void *stream)
{
	if (driver_can_hold()) {
		((void (*)(void *))rig_cuda_symbol("standin_hold"))(stream);
		return;
	}
	sem_init(&released, 0, 0);
	ck_assert_int_eq(
		rig_cuda("cuLaunchHostFunc", (uintptr_t)stream, (uintptr_t)wait_for_release, 0), 0);
}

void rig_stream_release(void *stream)
{
	if (driver_can_hold())
		((void (*)(void *))rig_cuda_symbol("standin_release"))(stream);
	else
		sem_post(&released);
}
