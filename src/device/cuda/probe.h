/* The way in to CUDA. Outside this folder, only this header and private.h are included. */
#pragma once

#include "src/device/device.h"

#define CUDA_MAX_DEVICES 64

/*
 * Loads the driver and lists the GPUs that this process sees, in the order of their ordinals; the
 * caller frees each. A GPU gets its context when it is first used. With no driver or no GPU, in a
 * build without CUDA, and in a child forked after CUDA started, this fails with ERROR_UNSUPPORTED
 * and says which.
 */
int cuda_probe(struct device *devices[CUDA_MAX_DEVICES], size_t *n_devices, struct error *error);

/*
 * After cuda_probe() has failed: whether there is simply no GPU, and not a driver that is
 * broken.
 */
bool cuda_is_absent(void);

/* Whether this is a child forked after CUDA started, which can have no work on any GPU. */
bool cuda_is_forked(void);
