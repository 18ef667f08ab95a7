#include "client/objects/opening.h"

#include <stdlib.h>

#include "client/link/wait.h"

int opening_init(struct opening *opening, tcopy_client *client, const char *name,
                 const tcopy_open_options *options, struct alarm *alarm, struct error *error)
{
	*opening = (struct opening){ .client = client,
		                     .name = strdup(name),
		                     .options = *options,
		                     .deadline_ms = deadline_after(options->timeout_ms),
		                     .seen = options->newer_than,
		                     .alarm = alarm };
	return opening->name ? 0 : error_no_memory(error);
}

static void end_exchange(struct opening *opening)
{
	link_clear_alarm(&opening->client->link, opening->alarm);
	exchange_deinit(&opening->client->link, &opening->exchange);
	opening->state = OPENING_IDLE;
}

static void call_off(struct opening *opening)
{
	struct link *link = &opening->client->link;

	/* The daemon keeps an Open waiting too, while its name is being brought back. */
	link_clear_alarm(link, opening->alarm);
	if (opening->state != OPENING_IDLE && !link_has_answered(link, &opening->exchange))
		wait_call_off(link, opening->request_id);
	if (opening->state == OPENING_ASKING)
		link_abandon(link, &opening->exchange);
	end_exchange(opening);
}

static bool has_time(const struct opening *opening)
{
	return now_ms() < opening->deadline_ms;
}

/* After a failure: a daemon that is away may yet come back. */
static int outlast_restart(struct opening *opening, const struct error *error)
{
	end_exchange(opening);
	if (error->code != ERROR_DISCONNECTED || !has_time(opening))
		return -1;

	opening->seen = opening->options.newer_than;
	opening->wake_ms = MIN(now_ms() + REDIAL_MS, opening->deadline_ms);
	return 1;
}

static int submit(struct opening *opening, Tcopy__Request *request, struct error *error)
{
	struct link *link = &opening->client->link;

	if (link_submit(link, request, &opening->exchange, error) < 0)
		return outlast_restart(opening, error);

	opening->request_id = request->id;
	link_alarm_at_end(link, &opening->exchange, opening->alarm);
	return 1;
}

static int ask(struct opening *opening, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;

	open.name = wire_from_string(opening->name);
	open.writable = opening->options.writable;
	open.newer_than = opening->options.newer_than;
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	opening->state = OPENING_ASKING;
	opening->wake_ms = opening->options.timeout_ms == 0
	                           ? NO_DEADLINE
	                           : MAX(opening->deadline_ms, now_ms() + LINK_ANSWER_MS);
	return submit(opening, &request, error);
}

static int watch(struct opening *opening, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Watch message = TCOPY__WATCH__INIT;

	message.name = wire_from_string(opening->name);
	message.newer_than = opening->seen;
	WIRE_SET_REQUEST(&request, WATCH, watch, &message);
	opening->state = OPENING_WATCHING;
	opening->wake_ms = opening->deadline_ms;
	return submit(opening, &request, error);
}

static int take_answer(struct opening *opening, tcopy_bundle **bundlep, struct error *error)
{
	struct exchange *exchange = &opening->exchange;
	struct link *link = &opening->client->link;

	if (link_wait(link, exchange, TCOPY__REPLY__KIND_BUNDLE, 0, error) < 0) {
		if ((error->code != ERROR_NOT_FOUND && error->code != ERROR_TIMEOUT) ||
		    !has_time(opening))
			return outlast_restart(opening, error);
		end_exchange(opening);
		return watch(opening, error);
	}

	/* An answer may have lain here for long, and its handle have gone with its daemon. */
	if (opening->state == OPENING_ASKING && exchange->answered_on == link_connection(link)) {
		int r = bundle_take_reply(opening->client, 0, exchange, bundlep, error);

		end_exchange(opening);
		return r;
	}
	if (opening->state == OPENING_WATCHING)
		opening->seen = exchange->reply->bundle->version;
	end_exchange(opening);
	return ask(opening, error);
}

static int refuse_silence(const struct opening *opening, struct error *error)
{
	struct error silence;

	link_refuse_silence(&opening->client->link, &silence);
	return error_set(error, ERROR_TIMEOUT, "%s, or is still bringing %s back", silence.message,
	                 text_quote(opening->name).chars);
}

int opening_advance(struct opening *opening, tcopy_bundle **bundlep, struct error *error)
{
	struct link *link = &opening->client->link;

	if (opening->client->has_left)
		return error_set(error, ERROR_DISCONNECTED,
		                 "the client was closed while it waited for %s",
		                 text_quote(opening->name).chars);
	if (opening->state != OPENING_IDLE && link_has_answered(link, &opening->exchange))
		return take_answer(opening, bundlep, error);
	if (now_ms() < opening->wake_ms)
		return 1;
	if (opening->state == OPENING_ASKING)
		return refuse_silence(opening, error);

	/* When a watch's time is up, the daemon has the best words for what is missing. */
	call_off(opening);
	return ask(opening, error);
}

void opening_deinit(struct opening *opening)
{
	call_off(opening);
	free(opening->name);
}
