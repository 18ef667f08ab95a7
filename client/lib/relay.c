/*
 * The data goes in chunks through the two halves of a host tensor. This process packs or unpacks
 * one half while the daemon copies the other.
 */
#include "client/lib/relay.h"

#include "src/copy/chunks.h"
#include "src/device/host/host.h"

#define N_SLOTS 2
#define SLOT_BYTES (8 * MIB)

struct slot {
	struct exchange exchange;
	bool in_flight;
	struct plan local; /* this process's half of the chunk's way */
};

struct relay {
	tcopy_client *client;
	uint64_t tensor;
	bool to_gpu;
	struct chunks chunks;
	int64_t slot_bytes;
	tcopy_tensor staging;
	tcopy_mapping *mapping;
	struct slot slots[N_SLOTS];
};

static void layout_of_side(const struct plan *plan, const struct plan_side *side,
                           struct layout *layout)
{
	int64_t size = dtype_size(side->dtype);

	layout->dtype = side->dtype;
	layout->rank = plan->rank;
	layout->offset = (int64_t)side->address / size;
	for (unsigned i = 0; i < plan->rank; i++) {
		layout->shape[i] = plan->shape[i];
		layout->strides[i] = side->strides[i] / size;
	}
}

static int ask_daemon(struct relay *relay, struct slot *slot, const struct plan *plan,
                      struct error *error)
{
	Tcopy__Copy__Side dst = TCOPY__COPY__SIDE__INIT;
	Tcopy__Copy__Side src = TCOPY__COPY__SIDE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Copy copy = TCOPY__COPY__INIT;
	struct layout layouts[2];
	Tcopy__Layout views[2];

	layout_of_side(plan, &plan->dst, &layouts[0]);
	layout_of_side(plan, &plan->src, &layouts[1]);
	views[0] = wire_from_layout(&layouts[0]);
	views[1] = wire_from_layout(&layouts[1]);
	dst.handle = relay->to_gpu ? relay->tensor : relay->staging.id;
	dst.view = &views[0];
	src.handle = relay->to_gpu ? relay->staging.id : relay->tensor;
	src.view = &views[1];
	copy.destination = &dst;
	copy.source = &src;
	WIRE_SET_REQUEST(&request, COPY, copy, &copy);

	slot->in_flight = link_start(&relay->client->link, &request, &slot->exchange, error) == 0;
	return slot->in_flight ? 0 : -1;
}

static int start_chunk(struct relay *relay, int64_t index, struct error *error)
{
	struct slot *slot = &relay->slots[index % N_SLOTS];
	struct plan_side buffer = { .device = relay->client->host,
		                    .address = (uintptr_t)(index % N_SLOTS * relay->slot_bytes),
		                    .dtype = plan_transfer_dtype(relay->chunks.plan) };
	uintptr_t staging = (uintptr_t)tcopy_mapping_data(relay->mapping);
	struct plan remote;
	struct plan chunk;

	chunks_get(&relay->chunks, index, &chunk);
	if (relay->to_gpu) {
		plan_through(&chunk, &buffer, &chunk.dst, &slot->local, &remote);
		slot->local.dst.address += staging;
		host_copy(&slot->local);
	} else {
		plan_through(&chunk, &buffer, &chunk.src, &remote, &slot->local);
		slot->local.src.address += staging;
	}
	return ask_daemon(relay, slot, &remote, error);
}

static int wait_for_slot(struct relay *relay, struct slot *slot, struct error *error)
{
	struct link *link = &relay->client->link;
	int r = 0;

	if (slot->in_flight)
		r = link_wait(link, &slot->exchange, TCOPY__REPLY__KIND__NOT_SET, NO_DEADLINE,
		              error);
	slot->in_flight = false;
	exchange_deinit(link, &slot->exchange);
	return r;
}

static int relay_run(struct relay *relay, struct error *error)
{
	int64_t n_started = 0;

	for (int64_t i = 0; i < relay->chunks.count; i++) {
		struct slot *slot = &relay->slots[i % N_SLOTS];

		for (; n_started < MIN(i + N_SLOTS, relay->chunks.count); n_started++)
			if (start_chunk(relay, n_started, error) < 0)
				return -1;
		if (wait_for_slot(relay, slot, error) < 0)
			return -1;
		if (!relay->to_gpu)
			host_copy(&slot->local);
	}
	return 0;
}

int relay_copy(tcopy_client *client, const struct handle *tensor, const struct plan *plan,
               struct error *error)
{
	tcopy_create_options options = { .size = sizeof(options), .uninitialised = true };
	struct relay relay = { .client = client,
		               .tensor = tensor->id,
		               .to_gpu = !plan->dst.device };
	struct error later;
	int64_t n_bytes;
	int r;

	chunks_init(&relay.chunks, plan, SLOT_BYTES);
	relay.slot_bytes = MIN(plan->n_elements * dtype_size(plan_transfer_dtype(plan)),
	                       SLOT_BYTES);
	n_bytes = MIN(relay.chunks.count, N_SLOTS) * relay.slot_bytes;
	if (api_check(tcopy_create(client, TCOPY_UINT8, 1, &n_bytes, &options, &relay.staging),
	              error) < 0)
		return error_prefix(error, "no staging for a copy with a GPU");

	r = api_check(tcopy_map(client, relay.staging, &relay.mapping), error);
	if (r == 0)
		r = relay_run(&relay, error);

	for (size_t i = 0; i < N_SLOTS; i++)
		wait_for_slot(&relay, &relay.slots[i], &later);
	tcopy_unmap(relay.mapping);
	handle_delete(client, relay.staging.id, &later);
	return r;
}
