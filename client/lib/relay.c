#include "client/lib/relay.h"

#include <utlist.h>

#include "src/plan/chunks.h"
#include "src/device/host/host.h"

#define SLOT_BYTES (8 * MIB)
/* As storages are, so that the daemon can fill those of a put with one transfer. */
#define PIECE_ALIGNMENT 256

struct unpacking {
	struct plan plan;
	struct unpacking *prev, *next;
};

int64_t relay_bytes(int64_t n_elements, enum dtype dst, enum dtype src)
{
	return (int64_t)align_up(n_elements * MIN(dtype_size(dst), dtype_size(src)),
	                         PIECE_ALIGNMENT);
}

static int create_staging(struct relay *relay, bool pinned, struct error *error)
{
	struct layout layout = {
		DTYPE_UINT8, 1, 0, { relay->n_slots * relay->slot_bytes }, { 1 }, 0
	};
	Tcopy__Layout wire_layout = wire_from_layout(&layout);
	Tcopy__Create__Item item = TCOPY__CREATE__ITEM__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Create create = TCOPY__CREATE__INIT;
	Tcopy__Create__Item *items[] = { &item };
	struct link *link = &relay->client->link;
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
		r = handle_new_hidden(relay->client, exchange.reply->tensors->tensors[0],
		                      &relay->staging, error);
	exchange_deinit(link, &exchange);
	return r;
}

int relay_start(struct relay *relay, struct error *error)
{
	if (relay->n_bytes_expected == 0)
		return 0;

	relay->slot_bytes = MIN(relay->n_bytes_expected, SLOT_BYTES);
	relay->n_slots = relay->n_bytes_expected > SLOT_BYTES ? 2 : 1;

	/* Pinning only saves the daemon a copy, and some drivers refuse it. */
	if ((create_staging(relay, true, error) < 0 &&
	     (error->code == ERROR_CANCELLED || create_staging(relay, false, error) < 0)) ||
	    import_get(relay->client, relay->staging, &relay->import, error) < 0)
		return error_prefix(error, "no staging for a copy with a GPU");
	return 0;
}

static uintptr_t staging_address(const struct relay *relay)
{
	return relay->import->memory.address + relay->staging->segment_offset;
}

/* Waits for a slot that was sent, unpacks it, and leaves it empty. */
static int reclaim(struct relay *relay, struct relay_slot *slot, struct error *error)
{
	struct link *link = &relay->client->link;
	const struct unpacking *unpacking;
	int r = 0;

	if (slot->in_flight)
		r = link_collect(link, &slot->exchange, TCOPY__REPLY__KIND__NOT_SET, error);
	if (slot->in_flight && r == 0)
		DL_FOREACH(slot->unpackings, unpacking)
			host_copy(&unpacking->plan);

	exchange_deinit(link, &slot->exchange);
	copy_request_deinit(&slot->request);
	arena_deinit(&slot->arena);
	*slot = (struct relay_slot){ 0 };
	return r;
}

/* Sends the current slot, and moves on to the next. */
static int turn(struct relay *relay, struct error *error)
{
	struct relay_slot *slot = &relay->slots[relay->current];

	if (slot->request.n_pairs > 0) {
		if (copy_request_send(&slot->request, &relay->client->link, &slot->exchange,
		                      error) < 0)
			return -1;
		slot->in_flight = true;
	}
	relay->current = (relay->current + 1) % relay->n_slots;
	return reclaim(relay, &relay->slots[relay->current], error);
}

static int pack(struct relay *relay, uint64_t tensor, const struct plan *chunk,
                const struct plan_side *buffer, struct error *error)
{
	struct relay_slot *slot = &relay->slots[relay->current];
	struct plan remote;
	struct plan local;
	int64_t n_bytes;

	plan_through(chunk, buffer, &chunk->dst, &local, &remote);
	local.dst.address += staging_address(relay);
	host_copy(&local);

	/* The padding may travel too. */
	n_bytes = local.n_elements * dtype_size(buffer->dtype);
	memset((char *)local.dst.address + n_bytes, 0, -(uint64_t)n_bytes % PIECE_ALIGNMENT);
	slot->n_bytes += (int64_t)align_up(n_bytes, PIECE_ALIGNMENT);
	return copy_request_add(&slot->request, tensor, relay->staging->id, &remote, error);
}

static int reserve(struct relay *relay, uint64_t tensor, const struct plan *chunk,
                   const struct plan_side *buffer, struct error *error)
{
	struct relay_slot *slot = &relay->slots[relay->current];
	struct unpacking *unpacking = arena_allocate(&slot->arena, sizeof(*unpacking));
	struct plan remote;

	if (!unpacking)
		return error_no_memory(error);

	plan_through(chunk, buffer, &chunk->src, &remote, &unpacking->plan);
	unpacking->plan.src.address += staging_address(relay);
	DL_APPEND(slot->unpackings, unpacking);
	slot->n_bytes += relay_bytes(remote.n_elements, buffer->dtype, buffer->dtype);
	return copy_request_add(&slot->request, relay->staging->id, tensor, &remote, error);
}

static int add_chunk(struct relay *relay, uint64_t tensor, const struct plan *chunk,
                     struct error *error)
{
	struct plan_side buffer = { .device = relay->client->host,
		                    .dtype = plan_transfer_dtype(chunk) };
	const struct relay_slot *slot = &relay->slots[relay->current];
	int64_t n_bytes = relay_bytes(chunk->n_elements, chunk->dst.dtype, chunk->src.dtype);

	if ((slot->n_bytes + n_bytes > relay->slot_bytes ||
	     slot->request.n_pairs == WIRE_BATCH_ENTRIES) &&
	    turn(relay, error) < 0)
		return -1;

	buffer.address = (uintptr_t)(relay->current * relay->slot_bytes +
	                             relay->slots[relay->current].n_bytes);
	return (relay->to_gpu ? pack : reserve)(relay, tensor, chunk, &buffer, error);
}

int relay_add(struct relay *relay, uint64_t tensor, const struct plan *plan, struct error *error)
{
	bool to_gpu = device_is_host(plan->src.device);
	struct chunks chunks;
	struct plan chunk;

	if (to_gpu != relay->to_gpu && relay_finish(relay, error) < 0)
		return -1;

	relay->to_gpu = to_gpu;
	chunks_init(&chunks, plan, SLOT_BYTES);
	for (int64_t i = 0; i < chunks.count; i++) {
		chunks_get(&chunks, i, &chunk);
		if (add_chunk(relay, tensor, &chunk, error) < 0)
			return -1;
	}
	return 0;
}

int relay_finish(struct relay *relay, struct error *error)
{
	for (unsigned i = 0; i < relay->n_slots; i++)
		if (turn(relay, error) < 0)
			return -1;
	return 0;
}

void relay_deinit(struct relay *relay)
{
	struct error ignored;

	for (unsigned i = 0; i < relay->n_slots; i++) {
		relay->slots[i].unpackings = NULL;
		reclaim(relay, &relay->slots[i], &ignored);
	}
	import_put(relay->client, relay->import);
	handle_put(relay->client, relay->staging);
}
