/* Finds the GPUs within a time, since a broken driver may never finish starting. */
#pragma once

#include "src/device/cuda/probe.h"

/* As cuda_probe(). After ERROR_TIMEOUT a thread is still in the driver, so search only once. */
int gpu_search(unsigned timeout_s, struct device *gpus[CUDA_MAX_DEVICES], size_t *n_gpus,
               struct error *error);
