/* The embedded kernels, loaded on one GPU. Both functions need the GPU entered. */
#pragma once

#include "src/device/cuda/gpu.h"
#include "src/device/cuda/kernels.h"

struct module {
	CUmodule handle;
	CUfunction functions[KERNEL_COUNT];
	CUfunction move, write_small;
};

/* Sets gpu->module, unless it is set already. */
int gpu_load_module(struct gpu *gpu, struct error *error);
void gpu_unload_module(struct gpu *gpu);
