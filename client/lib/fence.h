/*
 * Copies in flight, and their order. A batch that is one request goes to the daemon at once, which
 * orders it among the others there. Any other is deferred to the client's runner threads, and so is
 * every later one that shares a storage with a deferred one.
 */
#pragma once

#include "client/lib/batch.h"

/* Runs a batch on this thread, after the earlier ones that share a storage with it. */
int fence_run_in_order(const struct batch *batch, struct error *error);

/* Takes the batch, even if it fails. */
int fence_start(struct batch *batch, tcopy_fence **fencep, struct error *error);

/* A fence that is done when the daemon answers the request id that it gives. */
int fence_expect(tcopy_client *client, uint64_t *id, tcopy_fence **fencep, struct error *error);

/* Whether any copy is in flight. */
bool fences_are_pending(tcopy_client *client);
/* Waits for those on these storages, which it sorts. */
int fences_await_storages(tcopy_client *client, uint64_t *storages, size_t count,
                          struct error *error);
/* Waits for those that were started after the client's count of fences was @n_fences. */
int fences_await_since(tcopy_client *client, uint64_t n_fences, struct error *error);

/* Waits for all copies in flight, or if the caller gives up, cancels them. Ends the runners. */
void fences_end(tcopy_client *client);
