/*
 * Plans what must go for one allocation. It goes through the versions that nobody holds, the
 * longest idle first, until they would free enough. It moves nothing.
 */
#pragma once

#include "daemon/store/store.h"
#include "daemon/tiers/vacancy.h"

/* What must yet be freed: on the device, and of that or beside it, by the allocation's owner. */
struct need {
	uint64_t n_bytes, n_own_bytes;
};

/* The caller sets the first part, and at first zeroes the rest. */
struct selection {
	struct store *store;
	const struct allocation *asking;
	struct need need;
	bool takes_only_caches;
	void (*done)(struct selection *selection); /* is called later */

	struct need unplanned; /* it has found enough, if this is met */
	struct text stuck;     /* the first name that had nowhere to go */
	bool has_met_holder;   /* of one that might otherwise go */
	bool has_met_suspects; /* see struct vacancy */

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
	struct chore chore;
};

/* For one that has failed. It is met, if no eviction could help. */
struct need need_of(const struct allocation *allocation);
bool need_is_met(struct need need);

/* It must be clear. */
void selection_start(struct selection *selection);
void selection_clear(struct selection *selection);

/* The next to go, or NULL. Caches come last, since they are lost, and dropping one cannot fail. */
struct version *selection_first(struct selection *selection);
/* That one has gone, and the need is so much less. */
void selection_pass(struct selection *selection);
/* Whether its policy, its readers and its move allow it now. */
bool selection_may_take(const struct selection *selection, const struct version *version);
