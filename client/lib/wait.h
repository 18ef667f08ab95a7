/* Waiting for other processes: for a name's next version, and for its lock. */
#pragma once

#include "client/lib/client.h"

/* How long a caller waits, and how it can give up. */
struct patience {
	int64_t deadline_ms;
	tcopy_progress *progress;
	void *context;
	bool is_only_a_try; /* it gave no time, and so waits for the daemon as any call does */
};

int timeout_check(int64_t timeout_ms, struct error *error);
/* For a time that timeout_check() accepts. */
int64_t deadline_after(int64_t timeout_ms);

/* A keeper holds the socket while its daemon starts, so reaching that can take any time. */
int wait_for_daemon(struct link *link, const struct patience *patience, struct error *error);

/* After a failure: whether the daemon is away, and the caller has waited a moment to try again. */
bool patience_outlasts_restart(const struct patience *patience, struct error *error);

/* Sends a Watch or a Lock, and calls it off unless it is answered in time. */
int wait_in_queue(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
                  struct exchange *exchange, const struct patience *patience, struct error *error);
/* Ends the request @id. With @confirm, it waits for the daemon to say so. */
void wait_release(struct link *link, uint64_t id, bool confirm);

/* Waits until @name has a later @version, and gives that. Running out of time is ERROR_TIMEOUT. */
int wait_for_version(tcopy_client *client, const char *name, uint64_t *version,
                     const struct patience *patience, struct error *error);
