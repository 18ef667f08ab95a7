/*
 * Moves a version down, or deletes it. It must have no holder at the start, nor at the switch, and
 * no writer in between: else that is an ERROR_CONFLICT.
 */
#pragma once

#include "daemon/tiers/move.h"

struct descent {
	enum tier to;
	enum tier fallback; /* for when the host has no room; TIER_HOME for none */
	const char *reason;
};

/* For a name that is above that tier, and is not moving. The waiter is done now or later. */
void descent_start(struct movers *all, struct name *name, struct descent descent,
                   struct waiter *waiter);
