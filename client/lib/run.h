/* Runs a batch. The daemon copies between tensors; pairs with an array run in this process. */
#pragma once

#include "client/lib/batch.h"

/* Earlier copies on its storages that the daemon does not know of, or cannot order, are done. */
int batch_run(const struct batch *batch, struct error *error);

/* Whether one request, sent now, would do it all. */
bool batch_is_one_request(const struct batch *batch);
int batch_send(const struct batch *batch, struct exchange *exchange, struct error *error);
