#include "client/lib/wait.h"

#include <inttypes.h>
#include <poll.h>

#define PROGRESS_MS 100
#define REDIAL_MS 50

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

/* If this fails the connection is gone, and has taken the request with it. */
void wait_release(struct link *link, uint64_t id, bool confirm)
{
	Tcopy__Release message = TCOPY__RELEASE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct exchange exchange = { .is_farewell = true };
	struct error ignored;

	message.request = id;
	WIRE_SET_REQUEST(&request, RELEASE, release, &message);
	if (link_start(link, &request, &exchange, &ignored) == 0 && confirm)
		link_wait(link, &exchange, TCOPY__REPLY__KIND__NOT_SET, NO_DEADLINE, &ignored);
	exchange_deinit(link, &exchange);
}

static int ask_to_go_on(const struct patience *patience, struct error *error)
{
	if (patience->progress && !patience->progress(patience->context, 0, 0))
		return error_set(error, ERROR_CANCELLED, "the wait was cancelled");
	return 0;
}

bool patience_outlasts_restart(const struct patience *patience, struct error *error)
{
	int64_t left_ms = patience->deadline_ms - now_ms();

	if (error->code != ERROR_DISCONNECTED || left_ms <= 0)
		return false;
	poll(NULL, 0, (int)MIN(left_ms, REDIAL_MS));
	return ask_to_go_on(patience, error) == 0;
}

int wait_for_daemon(struct link *link, const struct patience *patience, struct error *error)
{
	int64_t deadline_ms = patience->is_only_a_try ? NO_DEADLINE : patience->deadline_ms;

	if (link_refresh(link, error) < 0)
		return -1;
	while (link_await_welcome(link, MIN(now_ms() + PROGRESS_MS, deadline_ms), error) < 0)
		if (error->code != ERROR_TIMEOUT || now_ms() >= deadline_ms ||
		    ask_to_go_on(patience, error) < 0)
			return -1;
	return 0;
}

static int wait_for_reply(struct link *link, struct exchange *exchange,
                          Tcopy__Reply__KindCase expected, const struct patience *patience,
                          struct error *error)
{
	for (;;) {
		int64_t pause_ms = patience->progress ? now_ms() + PROGRESS_MS : NO_DEADLINE;

		if (link_wait(link, exchange, expected, MIN(pause_ms, patience->deadline_ms),
		              error) == 0)
			return 0;
		if (error->code != ERROR_TIMEOUT || pause_ms >= patience->deadline_ms)
			return -1;
		if (ask_to_go_on(patience, error) < 0)
			return -1;
	}
}

int wait_in_queue(struct link *link, Tcopy__Request *request, Tcopy__Reply__KindCase expected,
                  struct exchange *exchange, const struct patience *patience, struct error *error)
{
	if (link_start(link, request, exchange, error) < 0)
		return -1;
	if (wait_for_reply(link, exchange, expected, patience, error) < 0) {
		wait_release(link, request->id, false);
		return -1;
	}
	return 0;
}

int wait_for_version(tcopy_client *client, const char *name, uint64_t *version,
                     const struct patience *patience, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Watch watch = TCOPY__WATCH__INIT;
	struct exchange exchange = { 0 };
	int r;

	watch.name = wire_from_string(name);
	watch.newer_than = *version;
	WIRE_SET_REQUEST(&request, WATCH, watch, &watch);
	r = wait_in_queue(&client->link, &request, TCOPY__REPLY__KIND_BUNDLE, &exchange, patience,
	                  error);
	if (r == 0)
		*version = exchange.reply->bundle->version;
	exchange_deinit(&client->link, &exchange);
	return r;
}
