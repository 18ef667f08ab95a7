#include "client/transfer/offer.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/objects/name.h"
#include "client/transfer/digests.h"
#include "src/manifest/check.h"

#define MAGIC "tcopyofr"
#define FORMAT 1 /* covers the glances, the digests and the pieces too */

static int compare_places(const void *left, const void *right)
{
	const struct part *a = left, *b = right;

	if (a->segment != b->segment)
		return a->segment < b->segment ? -1 : 1;
	if (a->offset != b->offset)
		return a->offset < b->offset ? -1 : 1;
	return (a->entry > b->entry) - (a->entry < b->entry);
}

static int list_parts(struct offer *offer, tcopy_bundle *bundle, struct error *error)
{
	const struct manifest *manifest = &offer->manifest;
	size_t count = manifest->header.n_storages;
	bool is_sorted = true;
	struct part *items;

	if (parts_init(&offer->parts, bundle ? bundle->client : NULL, bundle, count, error) < 0)
		return -1;
	offer->glances = calloc(count + 1, sizeof(*offer->glances));
	offer->part_numbers = calloc(count + 1, sizeof(*offer->part_numbers));
	if (!offer->glances || !offer->part_numbers)
		return error_no_memory(error);

	items = offer->parts.items;
	for (size_t i = 0, n_met = 0; i < manifest->header.n_entries; i++) {
		if (manifest_rows(manifest)[i].storage != n_met)
			continue;
		items[n_met] = part_of_entry(manifest, i);
		is_sorted &= n_met == 0 || compare_places(&items[n_met - 1], &items[n_met]) < 0;
		n_met++;
	}
	if (!is_sorted)
		qsort(items, count, sizeof(*items), compare_places);
	for (size_t i = 0; i < count; i++)
		offer->part_numbers[manifest_rows(manifest)[items[i].entry].storage] = (uint32_t)i;
	return 0;
}

static int write_description(struct offer *offer, struct error *error)
{
	size_t glance_bytes = offer->parts.count * sizeof(*offer->glances);
	char *end;

	offer->description_bytes = sizeof(offer->header) + glance_bytes + offer->manifest.n_bytes;
	offer->description = malloc(offer->description_bytes);
	if (!offer->description)
		return error_no_memory(error);

	end = mempcpy(offer->description, &offer->header, sizeof(offer->header));
	end = mempcpy(end, offer->glances, glance_bytes);
	memcpy(end, offer->manifest.bytes, offer->manifest.n_bytes);
	return 0;
}

/* A copy goes on as that of its own source, so that copies can be compared. */
static int note_origin(struct offer_header *header, const tcopy_bundle *bundle, struct error *error)
{
	struct exchange exchange = { 0 };
	const Tcopy__Names__Name *row;
	json_t *source = NULL;
	const char *machine;
	json_int_t version;
	int r = name_look_up(bundle->client, bundle->name, &exchange, &row, error);

	if (r == 0 && row && row->edition == bundle->version_id)
		source = json_loadb(wire_chars(row->source), row->source.len, 0, NULL);
	if (json_unpack(source, "{s:s, s:I}", "machine", &machine, "version", &version) == 0) {
		memccpy(header->machine, machine, 0, sizeof(header->machine) - 1);
		header->version = (uint64_t)version;
	} else if (r == 0 && gethostname(header->machine, sizeof(header->machine)) < 0) {
		r = error_errno(error, errno, "gethostname failed");
	}
	json_decref(source);
	exchange_deinit(&bundle->client->link, &exchange);
	return r;
}

int offer_make(struct offer *offer, tcopy_bundle *bundle, struct error *error)
{
	const struct manifest *manifest = &bundle->keys->manifest;
	struct offer_header *header = &offer->header;

	*header = (struct offer_header){ .format = FORMAT,
		                         .n_parts = manifest->header.n_storages,
		                         .seed = hash_key_random().words[0],
		                         .version = bundle->version };
	memcpy(header->magic, MAGIC, sizeof(header->magic));
	if (note_origin(header, bundle, error) < 0 ||
	    manifest_init_copy(&offer->manifest, manifest->bytes, manifest->n_bytes, error) < 0 ||
	    list_parts(offer, bundle, error) < 0)
		return -1;

	for (size_t i = 0; i < offer->parts.count; i++)
		if (offer->parts.items[i].n_bytes > 0 &&
		    parts_glance(&offer->parts, &offer->parts.items[i], header->seed,
		                 &offer->glances[i], error) < 0)
			return -1;
	return write_description(offer, error);
}

static int read_header(struct offer_header *header, const char *bytes, size_t n_bytes,
                       struct error *error)
{
	if (n_bytes < sizeof(*header) || memcmp(bytes, MAGIC, sizeof(header->magic)) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "what arrived is no description of a version");

	memcpy(header, bytes, sizeof(*header));
	if (header->format != FORMAT)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "the source describes versions in format %u, and this tcopy in "
		                 "format %d: run one release on all machines",
		                 header->format, FORMAT);
	if (header->n_parts > (n_bytes - sizeof(*header)) / sizeof(uint64_t) ||
	    header->version > INT64_MAX || !memchr(header->machine, '\0', sizeof(header->machine)))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the description is damaged in its header");
	return 0;
}

int offer_read(struct offer *offer, const void *description, size_t n_bytes, struct error *error)
{
	const char *bytes = description;
	size_t glance_bytes, first_read_only, at;

	if (read_header(&offer->header, bytes, n_bytes, error) < 0)
		return -1;

	glance_bytes = offer->header.n_parts * sizeof(*offer->glances);
	at = sizeof(offer->header) + glance_bytes;
	if (manifest_init_copy(&offer->manifest, bytes + at, n_bytes - at, error) < 0 ||
	    manifest_check(&offer->manifest, NULL, &first_read_only, error) < 0)
		return -1;
	if (offer->manifest.header.n_storages != offer->header.n_parts)
		return manifest_damaged(error, "its number of storages");
	if (list_parts(offer, NULL, error) < 0)
		return -1;

	memcpy(offer->glances, bytes + sizeof(offer->header), glance_bytes);
	return 0;
}

void offer_deinit(struct offer *offer)
{
	parts_deinit(&offer->parts);
	manifest_deinit(&offer->manifest);
	free(offer->glances);
	free(offer->part_numbers);
	free(offer->description);
}
