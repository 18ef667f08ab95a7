/* Devices as this process sees them. The driver is loaded by the first call that needs it. */
#pragma once

#include "client/lib/client.h"

/* A NULL @string is the host. */
int devices_resolve(tcopy_client *client, const char *string, struct device_id *id,
                    struct error *error);

/* The device lives as long as the client. */
int devices_open(tcopy_client *client, const struct device_id *id, struct device **devicep,
                 struct error *error);
