/*
 * How long this thread's caller will wait, and how it gives up. A public call sets that once, and
 * every wait below it obeys, whether for the daemon, another thread or a GPU. No wait needs to be
 * handed a time-out, so none can forget it.
 */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

#define NO_DEADLINE INT64_MAX

struct patience {
	int64_t deadline_ms; /* by now_ms() */
	/* If set, it is asked now and then whether to go on. It may call the library itself. */
	bool (*progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;
	struct patience *outer; /* which holds too */
};

void patience_push(struct patience *patience);
void patience_pop(void);
/* The outermost one, which stays until it is replaced. It has no deadline. */
struct patience *patience_of_thread(void);

/* One wait. */
struct waiting {
	int64_t deadline_ms;
	int64_t wake_ms; /* sleep no longer than this, and then call waiting_go_on() */
};

/*
 * However little time is left, it lasts at least @min_ms: a time-out is for what may never come,
 * and must not fail a call whose answer is on its way.
 */
struct waiting waiting_begin(int64_t min_ms);
/*
 * Fails with ERROR_CANCELLED, or with ERROR_TIMEOUT, for which the caller has better words. Before
 * wake_ms it only looks at the clock. Hold no lock.
 */
int waiting_go_on(struct waiting *waiting, struct error *error);

/* Sleeps for up to @pause_us, and then does the same. */
int waiting_pause(struct waiting *waiting, int64_t pause_us, struct error *error);
