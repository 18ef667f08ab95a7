/* The executor: runs a plan by the route that its two devices call for. */
#pragma once

#include "src/device/device.h"

/* Chooses the device whose stream must run @plan, or refuses a route that does not exist. */
int execute_choose_device(const struct plan *plan, struct device **devicep, struct error *error);

/* Returns when every process can see the result, or when nothing of a failed copy still runs. */
int execute(const struct plan *plan, struct stream *stream, struct error *error);
