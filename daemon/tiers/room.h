/* Makes room on one device, for one allocation at a time. It moves nothing unless that is enough.
 */
#pragma once

#include "daemon/tiers/descent.h"
#include "daemon/tiers/selection.h"

struct room {
	struct reclaimer reclaimer;
	struct movers *movers;
	int64_t start_ms;
	struct allocation *asking, *waiting;

	/* For the one that is asking. */
	struct selection selection;
	struct error obstacle; /* why a version could not move, or ERROR_NONE */
	struct waiter moved;
};

/* It becomes the allocator's reclaimer. */
void room_init(struct room *room, struct movers *movers, struct allocator *allocator);
