/* Devices as this process sees them. The driver is loaded by the first call that needs it. */
#pragma once

#include "client/lib/client.h"

/* A NULL @string is the host. */
int devices_resolve(tcopy_client *client, const char *string, struct device_id *id,
                    struct error *error);

/* The device lives as long as the client. */
int devices_open(tcopy_client *client, const struct device_id *id, struct device **devicep,
                 struct error *error);

/* Whether this process has opened any GPU. */
bool devices_have_gpus(void);

/* Sleeps until the work so far in one of the caller's streams is done. NULL is the legacy one. */
int devices_wait_for_stream(struct device *gpu, void *stream, struct error *error);

/* A child probes again, and so learns whether it may use CUDA. */
void devices_after_fork(void);
