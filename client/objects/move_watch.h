/*
 * While a request waits for a name to move between tiers, this asks the daemon how far that has
 * got, and tells the caller's progress. It never waits for an answer.
 */
#pragma once

#include "client/link/wait.h"

struct move_watch {
	tcopy_client *client;
	const char *name;
	struct patience *patience; /* whose progress it stands in for */
	tcopy_progress *progress;
	void *context;

	bool has_asked;
	struct exchange exchange;
	uint64_t n_moved_bytes, n_bytes; /* both 0 until it has seen a move */
};

void move_watch_begin(struct move_watch *watch, tcopy_client *client, const char *name,
                      struct patience *patience);
void move_watch_end(struct move_watch *watch);
