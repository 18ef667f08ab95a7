/* GPU, host and disk, as the rest of the daemon sees them. */
#pragma once

#include "daemon/tiers/room.h"
#include "daemon/tiers/writer_review.h"

struct tiers {
	struct movers movers;
	struct room *rooms; /* for each device */
	struct writer_review writer_review;

	/* Goes through the persistent names, and writes back one at a time. */
	struct table_cursor sweep;
	bool sweeps_all; /* else only those that lack their files */
	struct chore sweeping;
	struct progress progress;
	struct write_back write_back;
	struct waiter written;
};

/* The store has its devices and its folder. It needs tiers_deinit() even if this fails. */
int tiers_init(struct tiers *tiers, struct store *store, struct event_base *base,
               struct error *error);
/* Starts to write the files that restored names lack. */
void tiers_mend(struct tiers *tiers);

/* Calls off all moves, and refuses new ones. */
void tiers_stop(struct tiers *tiers);
/* Starts to write back what has changed in any persistent name. They must be idle. */
void tiers_write_back(struct tiers *tiers);
/* Whether nothing is under way that needs the disk, or that moves. */
bool tiers_are_idle(const struct tiers *tiers);
/* No allocation may be left. Like tiers_stop() and tiers_are_idle(), it accepts a zeroed set. */
void tiers_deinit(struct tiers *tiers);
