/* Devices as this process sees them. A driver is loaded by the first call that needs it. */
#pragma once

#include "client/link/client.h"
#include "src/device/backend.h"

/* A NULL @string is the host. */
int devices_resolve(tcopy_client *client, const char *string, struct device_id *id,
                    struct error *error);

/* The device lives as long as the client. */
int devices_open(tcopy_client *client, const struct device_id *id, struct device **devicep,
                 struct error *error);

/* The name by which the client knows the device: "cpu" or "cuda:N". */
int devices_find_name(tcopy_client *client, const struct device_id *id, struct text *name,
                      struct error *error);

/* The first of the default backend's that this process sees, or NULL. */
struct device *devices_first_gpu(void);

/* Whether this process has opened any GPU. */
bool devices_have_gpus(void);
/* The GPU, if the library already has a context on it in this process. Else NULL. */
struct device *devices_find_started(const struct device_id *id);

/*
 * Sleeps until the work so far in one of the caller's streams is done. NULL is the GPU's default
 * one, if its backend has streams.
 */
int devices_wait_for_stream(struct device *gpu, void *stream, struct error *error);

/* A child probes again, and so learns whether it may use a GPU. */
void devices_after_fork(void);
