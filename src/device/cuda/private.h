/* A program's own GPU memory and streams. With probe.h, this is the way in to CUDA. */
#pragma once

#include "src/device/device.h"

/* CUDA's names for the default streams, which each context has for itself. */
#define CUDA_STREAM_LEGACY ((void *)1)
#define CUDA_STREAM_PER_THREAD ((void *)2)

/*
 * Asks the driver whether these bytes are all @device's: for a GPU, its own or managed memory. For
 * the host, anything that is not a GPU's alone; the driver is then asked only if this process has
 * started it already.
 */
int cuda_check_private(struct device *device, uintptr_t address, uint64_t n_bytes,
                       struct error *error);

/* The ordinal of the GPU that has @address, or -1 for the host. */
int cuda_locate(uintptr_t address, int *ordinal, struct error *error);

/* Exports, by IPC handle, the whole allocation around @address, which starts at @base. */
int cuda_lend(struct device *gpu, uintptr_t address, struct memory_export *export, uintptr_t *base,
              struct error *error);

/* A point in one of the program's streams. */
struct marker;

/* Marks the work queued so far. @gpu says whose default stream is meant, and is else unused. */
int cuda_marker_new(struct device *gpu, void *stream, struct marker **markerp, struct error *error);
/* Sleeps until that work is done. Any thread may call it. */
int cuda_marker_wait(struct marker *marker, struct error *error);
void cuda_marker_free(struct marker *marker);
