/* Finds a backend's GPUs within a time, since a broken driver may never finish starting. */
#pragma once

#include "src/device/backend.h"

/* As the operation probe. After ERROR_TIMEOUT a thread is still in the driver: do not ask again. */
int gpu_search(const struct backend *backend, unsigned timeout_s, struct device *gpus[MAX_GPUS],
               size_t *n_gpus, struct error *error);
