/* Waiting for other processes: for a name's next version, and for its lock. */
#pragma once

#include "client/link/client.h"

/* How often a wait tries a daemon that is away. */
#define REDIAL_MS 50

int timeout_check(int64_t timeout_ms, struct error *error);
/* For a time that timeout_check() accepts. */
int64_t deadline_after(int64_t timeout_ms);

/*
 * A call that waits for others. Its time-out of 0 is only a try, and waits for the daemon as any
 * call does.
 */
struct long_wait {
	int64_t deadline_ms; /* for the others */
	struct patience patience;
};

/* End it with patience_pop(). */
void long_wait_begin(struct long_wait *wait, int64_t timeout_ms, tcopy_progress *progress,
                     void *context);
bool long_wait_has_time(const struct long_wait *wait);
/* After a failure: whether the daemon is away, and the caller has waited a moment to try again. */
bool long_wait_outlasts_restart(const struct long_wait *wait, struct error *error);

/* Sends a Watch or a Lock, and calls it off unless it is answered in time. */
int wait_in_queue(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
                  struct exchange *exchange, struct error *error);
/* Ends such a request, without waiting. */
void wait_call_off(struct link *link, uint64_t id);
