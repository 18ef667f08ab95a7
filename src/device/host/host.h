/* The host as a device: memfd segments, and copies on a pool of threads. */
#pragma once

#include "src/device/backend.h"

extern const struct backend host_backend;

/* @n_threads is the most that one copy uses; 0 chooses by the number of processors. */
int host_device_new(unsigned n_threads, struct device **devicep, struct error *error);
void host_device_after_fork(struct device *device);

/* Runs a plan whose sides are both on the host. It is done on return, and needs no stream. */
void host_copy(const struct plan *plan);
/* The same for the operation move. */
void host_move(struct device *device, const struct move *moves, size_t n_moves);
