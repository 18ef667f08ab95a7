#include "client/lib/wait.h"

#include <poll.h>
#include <stdlib.h>

#define PROGRESS_MS 100
#define REDIAL_MS 50

struct tcopy_lock {
	tcopy_client *client;
	uint64_t request; /* that holds it */
};

int64_t deadline_after(int64_t timeout_ms)
{
	/* The clock is read in whole milliseconds, so one more makes sure of the time asked for. */
	return timeout_ms < 0 || timeout_ms > INT64_MAX / 2
	               ? NO_DEADLINE
	               : now_ms() + timeout_ms + (timeout_ms > 0);
}

/* If this fails the connection is gone, and has taken the request with it. */
static void release(struct link *link, uint64_t id, bool confirm)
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

/* Sends a Watch or a Lock, and calls it off unless it is answered in time. */
static int wait_in_queue(struct link *link, Tcopy__Request *request,
                         Tcopy__Reply__KindCase expected, struct exchange *exchange,
                         const struct patience *patience, struct error *error)
{
	if (link_start(link, request, exchange, error) < 0)
		return -1;
	if (wait_for_reply(link, exchange, expected, patience, error) < 0) {
		release(link, request->id, false);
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

static int acquire_from_one_daemon(tcopy_lock *lock, const char *name,
                                   const struct patience *patience, struct error *error)
{
	struct link *link = &lock->client->link;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Lock message = TCOPY__LOCK__INIT;
	int r;

	/* A try that does not wait gets a free lock however short the time, and names the holder.
	 */
	lock->client->has_presence = true;
	message.name = wire_from_string(name);
	WIRE_SET_REQUEST(&request, LOCK, lock, &message);
	r = link_command(link, &request, error);
	if (r < 0 && error->code == ERROR_TIMEOUT && now_ms() < patience->deadline_ms) {
		struct exchange exchange = { 0 };

		message.wait = true;
		r = wait_in_queue(link, &request, TCOPY__REPLY__KIND__NOT_SET, &exchange, patience,
		                  error);
		exchange_deinit(link, &exchange);
		message.wait = false;
		if (r < 0 && error->code == ERROR_TIMEOUT)
			r = link_command(link, &request, error);
	}
	lock->request = request.id;
	return r;
}

static int acquire(tcopy_lock *lock, const char *name, const tcopy_lock_options *options,
                   struct error *error)
{
	struct patience patience = { deadline_after(options->timeout_ms), options->progress,
		                     options->context, options->timeout_ms == 0 };

	while (wait_for_daemon(&lock->client->link, &patience, error) < 0 ||
	       acquire_from_one_daemon(lock, name, &patience, error) < 0)
		if (!patience_outlasts_restart(&patience, error))
			return -1;
	return 0;
}

tcopy_status tcopy_lock_acquire(tcopy_client *client, const char *name,
                                const tcopy_lock_options *options, tcopy_lock **lock)
{
	tcopy_lock_options chosen;
	struct error error;
	tcopy_lock *made;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(lock, &error) < 0 ||
	    api_read_struct(&chosen, sizeof(chosen), options, &error) < 0)
		return api_return(-1, &error);

	made = calloc(1, sizeof(*made));
	if (!made)
		return api_return(error_no_memory(&error), &error);
	made->client = client;
	if (acquire(made, name, &chosen, &error) < 0) {
		free(made);
		return api_return(-1, &error);
	}

	client_ref(client);
	*lock = made;
	return TCOPY_OK;
}

void tcopy_lock_release(tcopy_lock *lock)
{
	if (!lock)
		return;

	release(&lock->client->link, lock->request, true);
	client_unref(lock->client);
	free(lock);
}
