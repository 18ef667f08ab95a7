/* Brings back the names and channels that the last daemon left with the keeper. */
#pragma once

#include "daemon/persist/salvage.h"

/*
 * Starts the catalogue, if there is a keeper. The version file has been read. A name that cannot
 * come back is dropped, and logged. What may be better next time, a lack of memory for one, is a
 * failure that leaves the store whole.
 */
int restore_names(struct recovery *recovery, struct store *store, struct inheritance *inheritance,
                  struct error *error);
