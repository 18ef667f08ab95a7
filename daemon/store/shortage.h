/* Says who holds the memory that a request lacks: the largest names, and the largest clients. */
#pragma once

#include "daemon/store/store.h"

/*
 * The waiter is done, now or later, with @error. If that is a lack of memory, it has gained the
 * holders on @device. NULL is no device.
 */
void shortage_explain(struct store *store, const struct device *device, const struct error *error,
                      struct waiter *waiter);
