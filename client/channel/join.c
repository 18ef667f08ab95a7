#include "client/channel/join.h"

#include <errno.h>
#include <stdlib.h>

#include "client/link/wait.h"
#include "src/device/host/memfd.h"

struct place {
	struct link *link;
	uint64_t connection;
	Tcopy__MapChannel message;
	struct ring_settings settings;
	struct device_id device;
};

static int take_fd(struct exchange *exchange, int *fd, struct error *error)
{
	if (exchange->fd < 0)
		return error_errno(error, EMFILE, "cannot receive its descriptors");

	*fd = exchange->fd;
	exchange->fd = FRAME_NO_FD;
	return 0;
}

static int take_answer(struct member *member, struct place *place, struct error *error)
{
	const Tcopy__Joined *answer = member->joining.reply->joined;

	if (take_fd(&member->joining, &member->line, error) < 0 ||
	    wire_to_channel_settings(answer->settings, &place->settings, error) < 0)
		return -1;

	place->connection = member->joining.answered_on;
	place->message.channel = answer->channel;
	place->message.member = member->id = answer->member;
	member->mode = answer->settings->mode;
	return wire_to_device_id(answer->settings->device, &place->device, error);
}

/* A join that this client has given up on would still have the writer's place. */
static int ask(struct member *member, const char *name, Tcopy__ChannelSettings *settings,
               struct place *place, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Join message = TCOPY__JOIN__INIT;
	int r = settings ? link_await_abandoned(place->link, error) : 0;

	message.name = wire_from_string(name);
	message.settings = settings;
	WIRE_SET_REQUEST(&request, JOIN, join, &message);
	if (r == 0)
		r = link_call(place->link, &request, TCOPY__REPLY__KIND_JOINED, &member->joining,
		              error);

	member_lock(member);
	if (r == 0)
		r = take_answer(member, place, error);
	exchange_deinit(place->link, &member->joining);
	member_unlock(member);
	return r;
}

/* The export's descriptor is the caller's. */
static int fetch(struct place *place, Tcopy__MapChannel__Part part, uint64_t n_bytes,
                 struct memory_export *export, struct error *error)
{
	struct exchange exchange = { .connection = place->connection };
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	int r;

	export->fd = -1;
	place->message.part = part;
	WIRE_SET_REQUEST(&request, MAP_CHANNEL, map_channel, &place->message);
	r = link_call(place->link, &request, TCOPY__REPLY__KIND_EXPORTED, &exchange, error);
	if (r == 0)
		r = take_fd(&exchange, &export->fd, error);
	if (r == 0)
		r = wire_to_export(exchange.reply->exported, export->fd, export, error);
	if (r == 0 && export->n_bytes < n_bytes)
		r = error_set(error, ERROR_SYSTEM, "the daemon has sent too little memory for it");
	exchange_deinit(place->link, &exchange);
	return r;
}

static int map_ring(struct member *member, tcopy_client *client, struct place *place, int *fd,
                    struct error *error)
{
	struct memory_export export;
	int r = fetch(place, TCOPY__MAP_CHANNEL__PART__RING, ring_bytes(&place->settings), &export,
	              error);

	*fd = export.fd;
	if (r < 0 || memfd_import(client->host, &export, member->type->writes, &member->ring_memory,
	                          error) < 0)
		return -1;

	ring_init(&member->ring, &place->settings, member->ring_memory.address);
	member->slot_stride = ring_slot_stride(&place->settings);
	member->frames = calloc(place->settings.n_slots, sizeof(*member->frames));
	return member->frames ? 0 : error_no_memory(error);
}

static int map_slots(struct member *member, tcopy_client *client, struct place *place,
                     struct error *error)
{
	struct memory_export export;
	int r = fetch(place, TCOPY__MAP_CHANNEL__PART__SLOTS,
	              place->settings.n_slots * member->slot_stride, &export, error);
	struct slots *slots = NULL;

	if (r == 0)
		r = slots_new(client, &place->device, &export, member->type->writes,
		              place->settings.pinned, &slots, error);
	close_descriptor(&export.fd);
	member_lock(member);
	member->slots = slots;
	member_unlock(member);
	return r;
}

int join(struct member *member, tcopy_client *client, const char *name,
         Tcopy__ChannelSettings *settings, struct joined *joined, struct error *error)
{
	struct place place = { &client->link, .message = TCOPY__MAP_CHANNEL__INIT };
	struct memory_export own;
	int r;

	*joined = (struct joined){ -1, -1 };
	if (ask(member, name, settings, &place, error) < 0 ||
	    map_ring(member, client, &place, &joined->ring, error) < 0)
		return -1;
	r = fetch(&place, TCOPY__MAP_CHANNEL__PART__OWN, 0, &own, error);
	joined->own = own.fd;
	return r < 0 ? -1 : map_slots(member, client, &place, error);
}

int join_await_channel(tcopy_client *client, const char *name, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Watch message = TCOPY__WATCH__INIT;
	struct exchange exchange = { 0 };
	int r;

	message.name = wire_from_string(name);
	message.channel = true;
	WIRE_SET_REQUEST(&request, WATCH, watch, &message);
	r = wait_in_queue(&client->link, &request, TCOPY__REPLY__KIND_BUNDLE, &exchange, error);
	exchange_deinit(&client->link, &exchange);
	return r;
}
