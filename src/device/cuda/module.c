#include "src/device/cuda/module.h"

#include <stdlib.h>

#include "src/device/cuda/small.h"

/* The path is relative to the top of the build tree, where make runs the compiler. */
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl cuda_fatbin\n"
        ".hidden cuda_fatbin\n"
        "cuda_fatbin:\n"
        ".incbin \"src/device/cuda/kernels.fatbin\"\n"
        ".popsection\n");

extern const char cuda_fatbin[] __attribute__((visibility("hidden")));

/* Looking a kernel up also loads it, which at its first launch could stall the whole context. */
static int find_kernels(struct gpu *gpu, struct module *module, struct error *error)
{
#define X(walk, dst, src) KERNEL_NAME(walk, dst, src),
	static const char *const names[KERNEL_COUNT] = { KERNELS(X) };
#undef X

	for (size_t i = 0; i < KERNEL_COUNT; i++)
		if (gpu_call(gpu, error, cuModuleGetFunction, &module->functions[i], module->handle,
		             names[i]) < 0)
			return -1;
	if (gpu_call(gpu, error, cuModuleGetFunction, &module->move, module->handle,
	             KERNEL_MOVE_NAME) < 0)
		return -1;
	return gpu_call(gpu, error, cuModuleGetFunction, &module->write_small, module->handle,
	                SMALL_KERNEL_NAME);
}

static int module_new(struct gpu *gpu, struct module **modulep, struct error *error)
{
	struct module *module = malloc(sizeof(*module));

	if (!module)
		return error_no_memory(error);

	if (gpu_call(gpu, error, cuModuleLoadData, &module->handle, cuda_fatbin) == 0) {
		if (find_kernels(gpu, module, error) == 0) {
			*modulep = module;
			return 0;
		}
		gpu_call_freeing(gpu, cuModuleUnload, module->handle);
	}
	free(module);
	return error_prefix(error,
	                    "cannot load kernels built with CUDA %s (%s, driver for CUDA %s)",
	                    driver_version_text(CUDA_VERSION).chars, gpu->device.model,
	                    driver_version_text(driver.version).chars);
}

int gpu_load_module(struct gpu *gpu, struct error *error)
{
	int r = 0;

	pthread_mutex_lock(&gpu->lock);
	if (!gpu->module)
		r = module_new(gpu, &gpu->module, error);
	gpu->device.has_kernels = r == 0;
	pthread_mutex_unlock(&gpu->lock);
	return r;
}

void gpu_unload_module(struct gpu *gpu)
{
	gpu_call_freeing(gpu, cuModuleUnload, gpu->module->handle);
}
