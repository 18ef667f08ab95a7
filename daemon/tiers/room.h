/*
 * Makes room on one device, for one allocation at a time. It first plans: it goes through the
 * versions that nobody holds, the longest idle first, until they would free enough. Only then does
 * it move any, and it drops caches last, since those moves cannot fail.
 */
#pragma once

#include "daemon/tiers/descent.h"

/* What must yet be freed: on the device, and of that or beside it, by the allocation's owner. */
struct need {
	uint64_t n_bytes, n_own_bytes;
};

struct room {
	struct reclaimer reclaimer;
	struct movers *movers;
	struct allocation *asking, *waiting;

	/* For the one that is asking. */
	struct need need, unplanned;
	struct error obstacle; /* why a version could not move, or ERROR_NONE */
	struct text stuck;     /* the first name that had nowhere to go */
	uint64_t n_host_bytes; /* that the plan may still move there */
	uint64_t n_disk_bytes; /* that it has moved there */
	/* The last user for whom the disk had no room, and the least that it had none for. */
	uid_t refused_uid;
	uint64_t n_refused_bytes;
	struct lru_link cursor;
	struct version *candidate;
	struct bundle *bundle; /* the candidate's, pinned */
	struct vacancy vacancy;
	struct victim *victims, *caches;
	struct table tallies; /* by their segments' ids */
	struct chore planning;
	struct waiter moved;
};

/* It becomes the allocator's reclaimer. */
void room_init(struct room *room, struct movers *movers, struct allocator *allocator);
