/* A Copy request, built a pair at a time. A zeroed one is empty. */
#pragma once

#include "client/link/request.h"

struct copy_request {
	struct arena arena;
	struct pair_message *last;
	size_t n_pairs; /* at most WIRE_BATCH_ENTRIES */
};

/* The pair is the plan's two sides, whose addresses count from their storages' starts. */
int copy_request_add(struct copy_request *request, uint64_t dst, uint64_t src,
                     const struct plan *plan, struct error *error);

/* Starts the exchange, and leaves the request empty whatever happens. */
int copy_request_send(struct copy_request *request, struct link *link, struct exchange *exchange,
                      struct error *error);

void copy_request_deinit(struct copy_request *request);
