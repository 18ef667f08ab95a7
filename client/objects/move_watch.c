#include "client/objects/move_watch.h"

static void take_answer(struct move_watch *watch)
{
	const Tcopy__Reply *reply = watch->exchange.reply;

	if (reply && reply->kind_case == TCOPY__REPLY__KIND_NAMES && reply->names->n_names > 0 &&
	    reply->names->names[0]->moving_to.len > 0) {
		watch->n_moved_bytes = reply->names->names[0]->moved_bytes;
		watch->n_bytes = reply->names->names[0]->bytes;
	}
	exchange_deinit(&watch->client->link, &watch->exchange);
}

static void ask(struct move_watch *watch)
{
	Tcopy__ListNames message = TCOPY__LIST_NAMES__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct error then_it_stays_as_it_was;

	message.only = wire_from_string(watch->name);
	WIRE_SET_REQUEST(&request, LIST_NAMES, list_names, &message);
	watch->exchange = (struct exchange){ .connection = link_connection(&watch->client->link) };
	watch->has_asked = true;
	if (watch->exchange.connection)
		link_submit(&watch->client->link, &request, &watch->exchange,
		            &then_it_stays_as_it_was);
}

static bool on_progress(void *context, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	struct move_watch *watch = context;

	if (link_has_answered(&watch->client->link, &watch->exchange)) {
		take_answer(watch);
		ask(watch);
	}
	return !watch->progress ||
	       watch->progress(watch->context, watch->n_moved_bytes, watch->n_bytes);
}

void move_watch_begin(struct move_watch *watch, tcopy_client *client, const char *name,
                      struct patience *patience)
{
	*watch = (struct move_watch){ client, name, patience, patience->progress,
		                      .context = patience->context };
	patience->progress = on_progress;
	patience->context = watch;
}

void move_watch_end(struct move_watch *watch)
{
	watch->patience->progress = watch->progress;
	watch->patience->context = watch->context;
	if (!watch->has_asked)
		return;
	if (!link_has_answered(&watch->client->link, &watch->exchange))
		link_abandon(&watch->client->link, &watch->exchange);
	exchange_deinit(&watch->client->link, &watch->exchange);
}
