/* What the daemon has said of its GPUs. Those of backends that this build lacks are left out. */
#pragma once

#include "proto/wire.h"
#include "src/device/backend.h"

/* One backend's part of the list. */
struct welcome_backend {
	size_t first, n_gpus;
	struct error no_gpu; /* why, if it has none */
};

struct welcome {
	struct device_id gpus[MAX_GPUS]; /* each backend's in turn, by the daemon's ordinals */
	struct welcome_backend backends[MAX_BACKENDS]; /* by backend_index() */
};

int welcome_read(struct welcome *welcome, const Tcopy__Welcome *message, struct error *error);

static inline const struct welcome_backend *welcome_of(const struct welcome *welcome,
                                                       const struct backend *backend)
{
	return &welcome->backends[backend_index(backend)];
}

/* The daemon's name for a GPU. Its backend is NULL if the daemon does not serve the GPU. */
struct device_name welcome_find(const struct welcome *welcome, const struct device_id *id);
