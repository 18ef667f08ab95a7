/* What lets another process see a tensor comes after this one's work on it. */
#pragma once

#include "client/objects/bundle.h"

/*
 * Waits for the copies in flight on the entries' storages, and for the default stream of each GPU
 * on which one of them is mapped. The keys are not looked at, and an unknown tensor is passed over.
 */
int settle(tcopy_client *client, const tcopy_entry *entries, size_t n_entries, struct error *error);
int settle_bundle(tcopy_bundle *bundle, struct error *error);
