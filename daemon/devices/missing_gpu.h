/*
 * Stands for a GPU that the last daemon had and this one cannot use. All its segments are dormant,
 * so it only hands out their descriptors: to clients that see the GPU, and in time to a later
 * daemon. The catalogue has only its id, so its backend is not known.
 */
#pragma once

#include "src/device/device.h"

int missing_gpu_new(const struct device_id *id, struct device **devicep, struct error *error);
