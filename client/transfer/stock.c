#include "client/transfer/stock.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/copy/settle.h"
#include "client/transfer/digests.h"

static bool opens_writable(const struct manifest *manifest)
{
	for (size_t i = 0; i < manifest->header.n_entries; i++)
		if (!manifest_record_is_writable(manifest_key(manifest, i)))
			return false;
	return true;
}

static int open_own(struct stock *stock, tcopy_client *client, const char *name,
                    struct error *error)
{
	tcopy_bundle *bundle;

	if (api_check(tcopy_open(client, name, NULL, &bundle), error) < 0)
		return error->code == ERROR_CANCELLED ? -1 : 0;

	if (bundle->is_own && opens_writable(&bundle->keys->manifest))
		stock->bundle = bundle;
	else
		tcopy_bundle_close(bundle);
	return 0;
}

/* Most versions have their keys in the order of the one before. */
static bool find_entry(const struct manifest *own, const struct offer *offer, size_t entry,
                       size_t *number)
{
	const char *key = manifest_key(&offer->manifest, entry);

	*number = entry;
	return (entry < own->header.n_entries && strcmp(manifest_key(own, entry), key) == 0) ||
	       manifest_find(own, key, number);
}

static bool is_in_place(const struct stock *stock, size_t entry, const struct device_id *device,
                        unsigned mode)
{
	const struct manifest *own = &stock->bundle->keys->manifest;
	const struct manifest_segment *segment = entry_segment(own, entry);
	struct device_id id = entry_device(own, entry);

	return device_id_equal(&id, device) && segment->mode == mode && !segment->borrowed &&
	       segment->owner == stock->bundle->owner;
}

/* @is_claimed has a flag for each own storage: one that served two parts would tie them. */
static int glance_at(struct stock *stock, const struct offer *offer, size_t index,
                     const struct destination *destination, bool *is_claimed, struct error *error)
{
	const struct manifest *own = &stock->bundle->keys->manifest;
	struct device_id device = destination_of(destination, offer, index);
	const struct part *offered = &offer->parts.items[index];
	struct part *part = &stock->parts.items[index];
	uint64_t glance = offer->glances[index];
	size_t entry;

	if (!find_entry(own, offer, offered->entry, &entry) ||
	    is_claimed[manifest_rows(own)[entry].storage] ||
	    !is_in_place(stock, entry, &device, destination->mode))
		return 0;

	*part = part_of_entry(own, entry);
	if (part->n_bytes != offered->n_bytes)
		return 0;
	if (part->n_bytes > 0 &&
	    parts_glance(&stock->parts, part, offer->header.seed, &glance, error) < 0)
		return -1;

	stock->is_alike[index] = glance == offer->glances[index];
	is_claimed[manifest_rows(own)[entry].storage] = stock->is_alike[index];
	return 0;
}

static bool has_entry(const struct stock *stock, const struct offer *offer, size_t entry)
{
	const struct manifest *own = &stock->bundle->keys->manifest;
	const struct part *part = &stock->parts.items[offer_part_of(offer, entry)];
	struct manifest_entry ours, theirs;
	struct error impossible;
	size_t number;

	return find_entry(own, offer, entry, &number) &&
	       manifest_get_entry(own, number, &ours, &impossible) == 0 &&
	       manifest_get_entry(&offer->manifest, entry, &theirs, &impossible) == 0 &&
	       ours.storage == manifest_rows(own)[part->entry].storage &&
	       layout_equal(&ours.layout, &theirs.layout);
}

int stock_init(struct stock *stock, tcopy_client *client, const char *name,
               const struct offer *offer, const struct destination *destination,
               struct error *error)
{
	size_t count = offer->parts.count;
	bool *is_claimed;
	int r = 0;

	stock->is_alike = calloc(count + 1, 1);
	if (!stock->is_alike)
		return error_no_memory(error);
	if (open_own(stock, client, name, error) < 0)
		return -1;
	if (!stock->bundle)
		return 0;
	if (settle_bundle(stock->bundle, error) < 0 ||
	    parts_init(&stock->parts, client, stock->bundle, count, error) < 0)
		return -1;

	is_claimed = calloc(stock->bundle->keys->manifest.header.n_storages + 1, sizeof(bool));
	if (!is_claimed)
		return error_no_memory(error);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = glance_at(stock, offer, i, destination, is_claimed, error);
	free(is_claimed);

	for (size_t i = 0; r == 0 && i < offer->manifest.header.n_entries; i++)
		if (stock->is_alike[offer_part_of(offer, i)] && !has_entry(stock, offer, i))
			stock->is_alike[offer_part_of(offer, i)] = false;
	return r;
}

void stock_close(struct stock *stock)
{
	parts_deinit(&stock->parts);
	tcopy_bundle_close(stock->bundle);
	stock->bundle = NULL;
}

void stock_deinit(struct stock *stock)
{
	stock_close(stock);
	free(stock->is_alike);
	free(stock->digests);
}

int stock_digest(struct stock *stock, const struct offer *offer, struct error *error)
{
	tcopy_digest *digests;

	if (stock->digests)
		return 0;

	digests = calloc(offer->parts.count + 1, sizeof(*digests));
	if (!digests)
		return error_no_memory(error);
	if (parts_digest(&stock->parts, stock->is_alike, offer->header.seed, digests, error) < 0) {
		free(digests);
		return -1;
	}
	stock->digests = digests;
	return 0;
}

int stock_compare(struct stock *stock, const struct offer *offer, const tcopy_digest *digests,
                  struct error *error)
{
	if (stock_digest(stock, offer, error) < 0)
		return -1;

	for (size_t i = 0; i < offer->parts.count; i++)
		stock->is_alike[i] &= memcmp(&stock->digests[i], &digests[i], sizeof(*digests)) ==
		                      0;
	return 0;
}

bool stock_is_whole(const struct stock *stock, const struct offer *offer)
{
	const struct manifest *own = stock->bundle ? &stock->bundle->keys->manifest : NULL;
	const struct manifest *offered = &offer->manifest;

	if (!own || memchr(stock->is_alike, 0, offer->parts.count) ||
	    own->header.n_entries != offered->header.n_entries ||
	    own->header.metadata_bytes != offered->header.metadata_bytes)
		return false;
	for (size_t i = 0; i < own->header.n_entries; i++)
		if (strcmp(manifest_key(own, i), manifest_key(offered, i)) != 0)
			return false;
	return memcmp(manifest_metadata(own), manifest_metadata(offered),
	              own->header.metadata_bytes) == 0;
}

int stock_reopen(struct stock *stock, struct error *error)
{
	tcopy_open_options options = { .size = sizeof(options), .writable = true };
	tcopy_bundle *compared = stock->bundle, *bundle = NULL;
	int r = 0;

	if (compared && memchr(stock->is_alike, 1, stock->parts.count))
		r = api_check(tcopy_open(compared->client, compared->name, &options, &bundle),
		              error);
	if (bundle && bundle->version_id != compared->version_id)
		r = error_set(error, ERROR_CONFLICT, "%s was published here meanwhile",
		              text_quote(compared->name).chars);
	stock_close(stock);
	stock->bundle = bundle;
	return r;
}
