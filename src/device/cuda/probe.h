/* The way in to CUDA. Outside this folder, only the table of backends includes anything of it. */
#pragma once

#include "src/device/backend.h"

extern const struct backend cuda_backend;

/* These are its operations. A GPU gets its context when it is first used. */
int cuda_probe(struct device *devices[MAX_GPUS], size_t *n_devices, struct error *error);
bool cuda_is_absent(void);
bool cuda_is_forked(void);
