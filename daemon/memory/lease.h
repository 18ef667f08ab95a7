/*
 * A lease says that a client has a segment mapped. The segment is not freed under it, and if the
 * client vanishes without returning it, the segment gives out no more ranges until the client is
 * known to be dead: a closed socket stops no process from writing. On a GPU not even death does,
 * so a segment that it had mapped writable never gives out a range again.
 */
#pragma once

#include "daemon/memory/heap.h"

struct leaseholder {
	struct table leases;
	/* Asks for a lease back. NULL once the holder is under suspicion. */
	void (*recall)(struct leaseholder *holder, uint64_t segment_id);
};

/* A holder may take a lease many times, and returns it as often. */
int lease_take(struct leaseholder *holder, struct segment *segment, bool writable,
               struct error *error);
void lease_return(struct leaseholder *holder, uint64_t segment_id);

/* Gives a forked child its parent's leases on host memory. */
int leaseholder_clone(struct leaseholder *child, const struct leaseholder *parent,
                      struct error *error);
/* The host segments that it has mapped never give out ranges again. */
void leaseholder_retire(struct leaseholder *holder);

/* The holder's connection has closed. */
void leaseholder_suspect(struct leaseholder *holder);
/* Ends a suspect's leases, and retires the segments that it may still write to. */
void leaseholder_clear(struct leaseholder *holder, bool dead);

/* For the allocator: asks for an empty segment's leases back, and ends those that need not be. */
void leases_recall(struct segment *segment);
