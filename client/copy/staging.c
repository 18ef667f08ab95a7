#include "client/copy/staging.h"

#include <utlist.h>

#include "src/device/host/host.h"

static int create_tensor(struct staging_tensor *staging, bool pinned, struct error *error)
{
	struct layout layout = { DTYPE_UINT8, 1, 0, { staging->n_slots * staging->slot_bytes },
		                 { 1 },       0 };
	Tcopy__Layout wire_layout = wire_from_layout(&layout);
	Tcopy__Create__Item item = TCOPY__CREATE__ITEM__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Create create = TCOPY__CREATE__INIT;
	Tcopy__Create__Item *items[] = { &item };
	struct link *link = &staging->client->link;
	struct exchange exchange = { 0 };
	int r;

	item.layout = &wire_layout;
	create.items = items;
	create.n_items = 1;
	create.uninitialised = true;
	create.pinned = pinned;
	WIRE_SET_REQUEST(&request, CREATE, create, &create);
	r = link_call(link, &request, TCOPY__REPLY__KIND_TENSORS, &exchange, error);
	if (r == 0)
		r = handle_new_hidden(staging->client, exchange.reply->tensors->tensors[0],
		                      &staging->handle, error);
	exchange_deinit(link, &exchange);
	return r;
}

int staging_init(struct staging_tensor *staging, tcopy_client *client, unsigned n_slots,
                 int64_t slot_bytes, bool pinned, struct error *error)
{
	int r;

	*staging = (struct staging_tensor){ .client = client,
		                            .n_slots = n_slots,
		                            .slot_bytes = slot_bytes };
	r = create_tensor(staging, pinned, error);
	/* Pinning only saves the daemon a copy, and some drivers refuse it. */
	if (r < 0 && pinned && error->code != ERROR_CANCELLED)
		r = create_tensor(staging, false, error);
	return r < 0 ? -1 : import_get(client, staging->handle, &staging->import, error);
}

/* Waits for a slot that was sent, unpacks it, and leaves it empty. */
static int reclaim(struct staging_tensor *staging, struct staging_slot *slot, struct error *error)
{
	struct link *link = &staging->client->link;
	const struct unpacking *unpacking;
	int r = 0;

	if (slot->is_in_flight)
		r = link_collect(link, &slot->exchange, TCOPY__REPLY__KIND__NOT_SET, error);
	if (slot->is_in_flight && r == 0)
		DL_FOREACH(slot->unpackings, unpacking)
			host_copy(&unpacking->plan);

	exchange_deinit(link, &slot->exchange);
	copy_request_deinit(&slot->request);
	arena_deinit(&slot->arena);
	*slot = (struct staging_slot){ 0 };
	return r;
}

/* Sends the current slot, and moves on to the next. */
static int turn(struct staging_tensor *staging, struct error *error)
{
	struct staging_slot *slot = &staging->slots[staging->current];

	if (slot->request.n_pairs > 0) {
		if (copy_request_send(&slot->request, &staging->client->link, &slot->exchange,
		                      error) < 0)
			return -1;
		slot->is_in_flight = true;
	}
	staging->current = (staging->current + 1) % staging->n_slots;
	return reclaim(staging, &staging->slots[staging->current], error);
}

int staging_finish(struct staging_tensor *staging, struct error *error)
{
	for (unsigned i = 0; i < staging->n_slots; i++)
		if (turn(staging, error) < 0)
			return -1;
	return 0;
}

/* Gives the crossing's buffer room in the current slot, and says where it is in the tensor. */
static int take_room(struct staging_tensor *staging, bool is_upload, struct crossing *crossing,
                     uintptr_t *offset, struct error *error)
{
	int64_t room = staging_room((int64_t)crossing->n_bytes);
	struct staging_slot *slot;

	/* An upload may read the caller's memory that an earlier download has yet to write. */
	if (is_upload != staging->is_uploading && staging_finish(staging, error) < 0)
		return -1;
	staging->is_uploading = is_upload;

	slot = &staging->slots[staging->current];
	if ((slot->n_bytes + room > staging->slot_bytes ||
	     slot->request.n_pairs == WIRE_BATCH_ENTRIES) &&
	    turn(staging, error) < 0)
		return -1;

	slot = &staging->slots[staging->current];
	*offset = (uintptr_t)(staging->current * staging->slot_bytes + slot->n_bytes);
	crossing->host = staging->import->memory.address + staging->handle->segment_offset +
	                 *offset;
	slot->n_bytes += room;
	return 0;
}

int staging_upload(struct staging_tensor *staging, uint64_t tensor, struct crossing *crossing,
                   struct error *error)
{
	if (take_room(staging, true, crossing, &crossing->drain.src.address, error) < 0)
		return -1;

	/* The padding may travel too. */
	memset((char *)crossing->host + crossing->n_bytes, 0,
	       -crossing->n_bytes % STAGING_ALIGNMENT);
	return copy_request_add(&staging->slots[staging->current].request, tensor,
	                        staging->handle->id, &crossing->drain, error);
}

int staging_download(struct staging_tensor *staging, uint64_t tensor, struct crossing *crossing,
                     struct error *error)
{
	struct unpacking *unpacking;
	struct staging_slot *slot;

	if (take_room(staging, false, crossing, &crossing->fill.dst.address, error) < 0)
		return -1;
	slot = &staging->slots[staging->current];
	unpacking = arena_allocate(&slot->arena, sizeof(*unpacking));
	if (!unpacking)
		return error_no_memory(error);

	unpacking->plan = crossing->drain;
	unpacking->plan.src.address = crossing->host;
	DL_APPEND(slot->unpackings, unpacking);
	return copy_request_add(&slot->request, staging->handle->id, tensor, &crossing->fill,
	                        error);
}

void staging_deinit(struct staging_tensor *staging)
{
	struct error ignored;

	for (unsigned i = 0; i < staging->n_slots; i++) {
		staging->slots[i].unpackings = NULL;
		reclaim(staging, &staging->slots[i], &ignored);
	}
	import_put(staging->client, staging->import);
	handle_put(staging->client, staging->handle);
}
