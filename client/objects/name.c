#include "client/objects/name.h"

#include "client/link/wait.h"

int name_look_up(tcopy_client *client, const char *name, struct exchange *exchange,
                 const Tcopy__Names__Name **row, struct error *error)
{
	Tcopy__ListNames message = TCOPY__LIST_NAMES__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	message.only = wire_from_string(name);
	WIRE_SET_REQUEST(&request, LIST_NAMES, list_names, &message);
	if (link_call(&client->link, &request, TCOPY__REPLY__KIND_NAMES, exchange, error) < 0)
		return -1;

	*row = exchange->reply->names->n_names ? exchange->reply->names->names[0] : NULL;
	return 0;
}

int name_await_version(tcopy_client *client, const char *name, uint64_t *version,
                       struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Watch watch = TCOPY__WATCH__INIT;
	struct exchange exchange = { 0 };
	int r;

	watch.name = wire_from_string(name);
	watch.newer_than = *version;
	WIRE_SET_REQUEST(&request, WATCH, watch, &watch);
	r = wait_in_queue(&client->link, &request, TCOPY__REPLY__KIND_BUNDLE, &exchange, error);
	if (r == 0)
		*version = exchange.reply->bundle->version;
	exchange_deinit(&client->link, &exchange);
	return r;
}
