/* Runs a copy list: in the daemon, in this process or in the caller's stream, as it is routed. */
#pragma once

#include "client/copy/copy_list.h"

/* Earlier copies on its storages that the daemon does not know of, or cannot order, are done. */
int copy_list_run(struct copy_list *copies, struct error *error);

/*
 * For ROUTE_STREAM, on the caller's thread, when no earlier copy on its storages is left. Running
 * the list then only waits for what is queued, which some of it may be even after a failure.
 */
int copy_list_queue(struct copy_list *copies, struct error *error);

/* Whether one request, sent now, would do it all. */
bool copy_list_is_one_request(const struct copy_list *copies);
int copy_list_send(const struct copy_list *copies, struct exchange *exchange, struct error *error);
