#pragma once

#include "client/link/client.h"

/*
 * Has the daemon write a new tensor and reads it through a mapping, and then the other way round.
 * Fails with ERROR_UNSUPPORTED if the device does not claim @sharing. Its tensors stay with
 * @client.
 */
int round_trip(tcopy_client *client, const struct device_id *id, enum sharing sharing,
               struct error *error);
