/* A program's own GPU memory and streams: the optional operations of struct backend. */
#pragma once

#include "src/device/backend.h"

/* Managed memory passes for any device's. */
int cuda_check_private(struct device *device, uintptr_t address, uint64_t n_bytes,
                       struct error *error);
int cuda_locate(uintptr_t address, int *ordinal, struct error *error);
int cuda_lend(struct device *gpu, uintptr_t address, struct memory_export *export, uintptr_t *base,
              struct error *error);

int cuda_marker_new(struct device *gpu, void *stream, struct marker **markerp, struct error *error);
int cuda_marker_wait(struct marker *base, struct error *error);
void cuda_marker_free(struct marker *base);
bool cuda_marker_is_on(const struct marker *base, struct device *gpu);
int cuda_marker_renew(struct marker *base, void *stream, struct error *error);
