/* Waiting for other processes: for a name's next version, and for its lock. */
#pragma once

#include "client/lib/client.h"

/* How long a caller waits, and how it can give up. */
struct patience {
	int64_t deadline_ms;
	tcopy_progress *progress;
	void *context;
};

/* A negative time is for ever. */
int64_t deadline_after(int64_t timeout_ms);

/* After a failure: whether the daemon is away, and the caller has waited a moment to try again. */
bool patience_outlasts_restart(const struct patience *patience, struct error *error);

/* Waits until @name has a later @version, and gives that. Running out of time is ERROR_TIMEOUT. */
int wait_for_version(tcopy_client *client, const char *name, uint64_t *version,
                     const struct patience *patience, struct error *error);
