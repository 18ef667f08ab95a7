/*
 * A storage that one layout fills, as most are, is created as that tensor. Any other is created as
 * bytes, and its entries are views.
 */
#include "client/transfer/arrival.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/objects/tensor.h"

struct item_message {
	Tcopy__Create__Item item;
	Tcopy__Layout message;
	struct manifest_entry entry; /* with the layout */
};

/* One request for tensors. The daemon makes the next while this process takes in the last. */
struct batch {
	struct exchange exchange;
	uint32_t parts[WIRE_BATCH_ENTRIES];
	size_t count;
	bool is_sent;
};

struct making {
	struct arrival *arrival;
	const struct offer *offer;
	const struct stock *stock;
	const struct destination *destination;
	bool *has_views; /* for each part */
	struct batch batches[2], *next;
	struct item_message *messages; /* of the next batch */
	struct device_id device;       /* likewise */
	uint64_t n_bytes_left[2];      /* to create on the host, and on the GPU */
};

static int find_unlike_entries(struct making *making, struct error *error)
{
	const struct offer *offer = making->offer;

	for (size_t i = 0; i < offer->manifest.header.n_entries; i++) {
		size_t part = offer_part_of(offer, i), first = offer->parts.items[part].entry;
		struct manifest_entry entry, first_entry;

		if (i == first)
			continue;
		if (manifest_get_entry(&offer->manifest, i, &entry, error) < 0 ||
		    manifest_get_entry(&offer->manifest, first, &first_entry, error) < 0)
			return -1;
		making->has_views[part] |= !layout_equal(&entry.layout, &first_entry.layout);
	}
	return 0;
}

static int collect_batch(struct parts *parts, struct batch *batch, struct error *error)
{
	tcopy_tensor tensors[WIRE_BATCH_ENTRIES];
	int r;

	if (!batch->is_sent)
		return 0;

	r = tensors_collect(parts->client, &batch->exchange, batch->count, tensors, error);
	for (size_t i = 0; r == 0 && i < batch->count; i++) {
		const Tcopy__Tensor *made = batch->exchange.reply->tensors->tensors[i];

		parts->items[batch->parts[i]] = (struct part){ made->storage_bytes, made->segment,
			                                       made->segment_offset,
			                                       .tensor = tensors[i] };
	}
	for (size_t i = 0; r == 0 && i < batch->count; i++)
		if (parts->items[batch->parts[i]].n_bytes > 0)
			r = parts_map(parts, &parts->items[batch->parts[i]], error);
	exchange_deinit(&parts->client->link, &batch->exchange);
	*batch = (struct batch){ 0 };
	return r;
}

/* Sends the next batch, if it has any, and collects the one before. */
static int turn_batches(struct making *making, struct error *error)
{
	Tcopy__Create__Item *items[WIRE_BATCH_ENTRIES];
	Tcopy__Create create = TCOPY__CREATE__INIT;
	struct parts *parts = &making->arrival->parts;
	struct batch *batch = making->next;

	for (size_t i = 0; i < batch->count; i++)
		items[i] = &making->messages[i].item;
	create.items = items;
	create.n_items = batch->count;
	create.device = wire_from_device_id(&making->device);
	create.mode = making->destination->mode;
	create.uninitialised = true;
	create.later_bytes = making->n_bytes_left[!device_id_is_host(&making->device)];
	if (batch->count > 0 && tensors_order(parts->client, &create, &batch->exchange, error) < 0)
		return -1;

	batch->is_sent = batch->count > 0;
	making->next = &making->batches[batch == making->batches];
	return collect_batch(parts, making->next, error);
}

/* The tensors of one batch lie side by side, in its order. */
static int add_to_batch(struct making *making, size_t index, struct error *error)
{
	struct device_id device = destination_of(making->destination, making->offer, index);
	const struct part *offered = &making->offer->parts.items[index];
	int64_t n_bytes = (int64_t)offered->n_bytes;
	struct item_message *next;

	if ((making->next->count == WIRE_BATCH_ENTRIES ||
	     !device_id_equal(&device, &making->device)) &&
	    turn_batches(making, error) < 0)
		return -1;

	next = &making->messages[making->next->count];
	making->next->parts[making->next->count++] = (uint32_t)index;
	if (manifest_get_entry(&making->offer->manifest, offered->entry, &next->entry, error) < 0)
		return -1;
	making->has_views[index] |= layout_span(&next->entry.layout).end != n_bytes;
	if (making->has_views[index] &&
	    layout_init(&next->entry.layout, DTYPE_UINT8, 1, &n_bytes, NULL, 0, error) < 0)
		return -1;

	next->message = wire_from_layout(&next->entry.layout);
	tcopy__create__item__init(&next->item);
	next->item.layout = &next->message;
	making->device = device;
	making->n_bytes_left[!device_id_is_host(&device)] -= offered->n_bytes;
	return 0;
}

static int create_parts(struct making *making, struct error *error)
{
	const struct parts *offered = &making->offer->parts;
	uint64_t n_bytes = 0;

	for (size_t i = 0; i < offered->count; i++) {
		struct device_id device = destination_of(making->destination, making->offer, i);

		if (making->stock->is_alike[i])
			continue;
		if (offered->items[i].n_bytes > LAYOUT_MAX_BYTES - n_bytes)
			return manifest_damaged(error, "its storages' sizes");
		n_bytes += offered->items[i].n_bytes;
		making->n_bytes_left[!device_id_is_host(&device)] += offered->items[i].n_bytes;
	}
	for (size_t i = 0; i < offered->count; i++)
		if (!making->stock->is_alike[i] && add_to_batch(making, i, error) < 0)
			return -1;
	return turn_batches(making, error) < 0 ? -1 : turn_batches(making, error);
}

static int make_view(struct making *making, size_t entry, tcopy_tensor *tensor, struct error *error)
{
	struct arrival *arrival = making->arrival;
	tcopy_client *client = arrival->parts.client;
	struct handle *bytes;
	struct manifest_entry found;
	int r;

	if (manifest_get_entry(&making->offer->manifest, entry, &found, error) < 0 ||
	    handle_get(client, *tensor, &bytes, error) < 0)
		return -1;

	r = tensor_view(client, bytes, &found.layout, tensor, error);
	if (r == 0)
		arrival->views[arrival->n_views++] = *tensor;
	handle_put(client, bytes);
	return r;
}

static int list_entries(struct making *making, struct error *error)
{
	const struct offer *offer = making->offer;
	tcopy_bundle *kept = making->stock->bundle;
	const tcopy_entry *all_kept = NULL;

	if (kept && bundle_list(kept, &all_kept, error) < 0)
		return -1;

	for (size_t i = 0; i < offer->manifest.header.n_entries; i++) {
		tcopy_entry *entry = &making->arrival->entries[i];
		size_t part = offer_part_of(offer, i), number;

		*entry = (tcopy_entry){ manifest_key(&offer->manifest, i),
			                making->arrival->parts.items[part].tensor };
		if (kept && making->stock->is_alike[part] &&
		    manifest_find(&kept->keys->manifest, entry->key, &number))
			entry->tensor = all_kept[number].tensor;
		else if (making->has_views[part] && make_view(making, i, &entry->tensor, error) < 0)
			return -1;
	}
	return 0;
}

int arrival_init(struct arrival *arrival, tcopy_client *client, const struct offer *offer,
                 const struct stock *stock, const struct destination *destination,
                 struct error *error)
{
	size_t n_entries = offer->manifest.header.n_entries, n_parts = offer->parts.count;
	struct making making = {
		arrival,
		offer,
		stock,
		destination,
		.has_views = calloc(n_parts + 1, sizeof(bool)),
		.next = making.batches,
		.messages = calloc(MIN(n_parts + 1, WIRE_BATCH_ENTRIES),
		                   sizeof(struct item_message)),
	};
	int r = 0;

	arrival->entries = calloc(n_entries + 1, sizeof(*arrival->entries));
	arrival->views = calloc(n_entries + 1, sizeof(*arrival->views));
	if (!making.has_views || !making.messages || !arrival->entries || !arrival->views)
		r = error_no_memory(error);
	else if (parts_init(&arrival->parts, client, NULL, n_parts, error) < 0 ||
	         find_unlike_entries(&making, error) < 0 || create_parts(&making, error) < 0 ||
	         list_entries(&making, error) < 0)
		r = -1;
	free(making.has_views);
	free(making.messages);
	for (size_t i = 0; i < ARRAY_SIZE(making.batches); i++) {
		if (making.batches[i].is_sent)
			link_abandon(&client->link, &making.batches[i].exchange);
		exchange_deinit(&client->link, &making.batches[i].exchange);
	}
	return r;
}

static void delete_tensors(const struct arrival *arrival)
{
	const struct parts *parts = &arrival->parts;
	struct error already_deleted;

	for (size_t i = 0; i < arrival->n_views; i++)
		handle_delete(parts->client, arrival->views[i].id, &already_deleted);
	for (size_t i = 0; i < parts->count; i++)
		if (parts->items[i].tensor.id)
			handle_delete(parts->client, parts->items[i].tensor.id, &already_deleted);
}

void arrival_deinit(struct arrival *arrival)
{
	if (!arrival->bundle)
		delete_tensors(arrival);
	parts_deinit(&arrival->parts);
	tcopy_bundle_close(arrival->bundle);
	free(arrival->views);
	free(arrival->entries);
}

int arrival_assemble(struct arrival *arrival, const struct offer *offer, struct error *error)
{
	const struct manifest *manifest = &offer->manifest;
	tcopy_bundle_options options = { .size = sizeof(options) };
	tcopy_metadatum *metadata;
	int r;

	if (arrival->bundle)
		return 0;
	if (metadata_split(manifest_metadata(manifest), manifest->header.metadata_bytes, &metadata,
	                   &options.n_metadata, error) < 0)
		return -1;

	options.metadata = metadata;
	r = api_check(tcopy_bundle_create(arrival->parts.client, arrival->entries,
	                                  manifest->header.n_entries, &options, &arrival->bundle),
	              error);
	if (r == 0)
		delete_tensors(arrival);
	free(metadata);
	return r;
}
