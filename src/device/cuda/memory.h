/* GPU memory that other processes can map: the memory operations of struct device_ops. */
#pragma once

#include "src/device/cuda/gpu.h"

/* Fills in the device's ways to share and its granularity. Makes no context. */
int gpu_probe_memory(struct gpu *gpu, struct error *error);

int gpu_allocate(struct device *device, uint64_t n_bytes, enum sharing sharing,
                 struct memory *memory, struct error *error);
int gpu_export(const struct memory *memory, bool writable, struct memory_export *export,
               struct error *error);
int gpu_import(struct device *device, const struct memory_export *export, bool writable,
               struct memory *memory, struct error *error);
void gpu_release(struct memory *memory);
