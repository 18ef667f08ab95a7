/* Memory outside a GPU that it can use directly: pinned host memory, and its peers'. */
#pragma once

#include "src/device/device.h"

int gpu_pin(struct device *device, uintptr_t address, uint64_t n_bytes, bool writable,
            struct error *error);
void gpu_unpin(struct device *device, uintptr_t address);

int gpu_reach(struct device *device, struct device *owner, uintptr_t address, uint64_t n_bytes,
              bool *reached, struct error *error);
