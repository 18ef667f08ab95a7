/*
 * Copies in flight, and their order. A copy list that is one request goes to the daemon at once,
 * which orders it among the others there. Any other is deferred to the client's runner threads, and
 * so is every later one that shares a storage with a deferred one.
 */
#pragma once

#include "client/copy/copy_list.h"

/* Runs a copy list on this thread, after the earlier ones that share a storage with it. */
int fence_run_in_order(struct copy_list *copies, struct error *error);

/* Takes the copy list, even if it fails. */
int fence_start(struct copy_list *copies, tcopy_fence **fencep, struct error *error);

/* A fence that is done when the daemon answers the request id that it gives. */
int fence_expect(tcopy_client *client, uint64_t *id, tcopy_fence **fencep, struct error *error);

/* Waits with the thread's patience, and gives the result of the fence's work. */
int fence_wait(tcopy_fence *fence, struct error *error);
/* Rings once that would not wait, which may be now. Clear it, on the client's link, before a free.
 */
void fence_alarm_at_end(tcopy_fence *fence, struct alarm *alarm);
/* Whether it ends by a reply, so that somebody must read the client's link. */
bool fence_needs_reader(const tcopy_fence *fence);
bool fence_is_loan(const tcopy_fence *fence);
tcopy_client *fence_client(const tcopy_fence *fence);

/* Makes it outlast one more free. */
tcopy_fence *fence_ref(tcopy_fence *fence);
/* The work goes on. */
void fence_free(tcopy_fence *fence);

/* Drops the oldest sent copies, as far as the daemon has answered them. */
void fences_forget_answered_locked(tcopy_client *client);
/* Whether any copy is in flight. */
bool fences_are_pending(tcopy_client *client);
/* Waits for those on these storages. */
int fences_await_storages(tcopy_client *client, const uint64_t *storages, size_t count,
                          struct error *error);
/* Waits for those that were started after the client's count of fences was @n_fences. */
int fences_await_since(tcopy_client *client, uint64_t n_fences, struct error *error);

/* Waits for all copies in flight, or if the caller gives up, cancels them. Ends the runners. */
void fences_end(tcopy_client *client);
