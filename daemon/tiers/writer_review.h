/*
 * Clears may_be_written on the versions whose writers have gone, so that they can still be evicted
 * after a restart. It runs once a second while any has one.
 */
#pragma once

#include "daemon/store/store.h"
#include "daemon/tiers/vacancy.h"

struct writer_review {
	struct store *store;
	struct chore chore;
	struct lru_link cursor;
	struct version *version;
	struct bundle *bundle; /* that version's, pinned */
	int64_t last_use_ms;   /* and this, when it was taken */
	struct vacancy vacancy;
};

int writer_review_init(struct writer_review *review, struct store *store, struct event_base *base,
                       struct error *error);
/* Its chore may go on. Accepts a zeroed one. */
void writer_review_stop(struct writer_review *review);
