#include "client/link/wait.h"

#include <inttypes.h>

/* Else `deadline - now` would wait for ever once it is late. */
int timeout_check(int64_t timeout_ms, struct error *error)
{
	if (timeout_ms < TCOPY_FOREVER)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "cannot wait for %" PRId64 " ms: no limit is TCOPY_FOREVER",
		                 timeout_ms);
	return 0;
}

int64_t deadline_after(int64_t timeout_ms)
{
	/* The clock is read in whole milliseconds, so one more makes sure of the time asked for. */
	return timeout_ms < 0 || timeout_ms > INT64_MAX / 2
	               ? NO_DEADLINE
	               : now_ms() + timeout_ms + (timeout_ms > 0);
}

void long_wait_begin(struct long_wait *wait, int64_t timeout_ms, tcopy_progress *progress,
                     void *context)
{
	wait->deadline_ms = deadline_after(timeout_ms);
	wait->patience = (struct patience){ .deadline_ms = timeout_ms ? wait->deadline_ms
		                                                      : NO_DEADLINE,
		                            .progress = progress,
		                            .context = context };
	patience_push(&wait->patience);
}

bool long_wait_has_time(const struct long_wait *wait)
{
	return now_ms() < wait->deadline_ms;
}

bool long_wait_outlasts_restart(const struct long_wait *wait, struct error *error)
{
	struct waiting waiting = waiting_begin(0);
	struct error ending;

	if (error->code != ERROR_DISCONNECTED || !long_wait_has_time(wait))
		return false;

	/* Each pause is a wait of its own, and too short to reach the callbacks by itself. */
	waiting.wake_ms = MIN(waiting.wake_ms, now_ms() + REDIAL_MS);
	if (waiting_pause(&waiting, (REDIAL_MS + 1) * 1000, &ending) < 0 &&
	    ending.code == ERROR_CANCELLED) {
		*error = ending;
		return false;
	}
	return true;
}

/* If the connection is gone, it has taken the request with it. */
void wait_call_off(struct link *link, uint64_t id)
{
	Tcopy__Release message = TCOPY__RELEASE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	uint64_t connection = link_connection(link);

	message.request = id;
	WIRE_SET_REQUEST(&request, RELEASE, release, &message);
	if (connection)
		link_tell(link, &request, connection);
}

int wait_in_queue(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
                  struct exchange *exchange, struct error *error)
{
	if (link_start(link, request, exchange, error) < 0 ||
	    link_wait(link, exchange, expected, 0, error) < 0) {
		wait_call_off(link, request->id);
		return -1;
	}
	return 0;
}
