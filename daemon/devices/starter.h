/*
 * Starts one GPU at its first use, since a context costs seconds and hundreds of MiB. The sharing
 * test and the context run on a thread of their own, so nothing else waits for them. A failure
 * refuses only the requests that were waiting, and the next one tries again.
 */
#pragma once

#include "daemon/devices/sharing_test.h"
#include "daemon/memory/allocator.h"

/* The caller sets the first part, and keeps the struct until done is called. */
struct gpu_wait {
	struct segment *segment; /* a dormant one to import, which the caller holds; or NULL */
	enum sharing sharing;    /* without a segment: the way in which new memory will be shared */
	/* Called now or later, with NULL for a success. */
	void (*done)(struct gpu_wait *wait, struct error *failure);

	struct job import;
	struct gpu_wait *prev, *next;
};

/* The owner sets the first part, and zeroes the rest. */
struct starter {
	struct event_base *base;
	struct allocator *allocator; /* the GPU's */
	struct allocator *host;
	unsigned timeout_s;
	struct verdicts verdicts;

	bool has_context;
	bool is_stopping;
	struct error failure; /* of the last attempt, or ERROR_NONE */
	struct gpu_wait *waiting;
	struct attempt *attempt; /* the one under way */
};

void starter_await(struct starter *starter, struct gpu_wait *wait);

/*
 * Set is_stopping first. Refuses those who wait. Returns false if an attempt goes on, and then
 * nothing may be freed.
 */
bool starter_stop(struct starter *starter);
