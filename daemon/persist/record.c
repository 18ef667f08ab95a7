#include "daemon/persist/record.h"

#include <stdlib.h>

#include "daemon/work/id.h"
#include "daemon/memory/segments.h"
#include "proto/wire.h"

#define METADATA_PART_BYTES (CATALOGUE_MAX_ITEM_BYTES / 2)

#define SET_ITEM(item, KIND, field, message) \
	((item)->kind_case = TCOPY__CATALOGUE__ITEM__KIND_##KIND, (item)->field = (message))

static struct segment *segment_of(const struct bundle_entry *entry)
{
	const struct range *range = entry->tensor->storage->range;

	return range ? range->segment : NULL;
}

/* Counts the segments too. */
static Tcopy__Catalogue__Name__Fate find_fate(const struct bundle *bundle, size_t *n_segments)
{
	uint64_t walk = id_next();

	for (size_t i = 0; i < bundle->n_entries; i++) {
		struct segment *segment = segment_of(bundle->entries[i]);

		if (!segment || segment->walk == walk)
			continue;
		if (segment->loan)
			return TCOPY__CATALOGUE__NAME__FATE__BORROWED;
		if (segment->memory.shared.fd < 0)
			return TCOPY__CATALOGUE__NAME__FATE__LEGACY_IPC;
		segment->walk = walk;
		++*n_segments;
	}
	return TCOPY__CATALOGUE__NAME__FATE__KEPT;
}

static int keep_segments(struct keeper *keeper, const struct bundle *bundle, struct record *record,
                         struct error *error)
{
	uint64_t walk = id_next();

	for (size_t i = 0; i < bundle->n_entries; i++) {
		struct segment *segment = segment_of(bundle->entries[i]);

		if (!segment || segment->walk == walk)
			continue;
		if (segment->slot)
			segment->slot->n_refs++;
		else if (keeper_store(keeper, segment->memory.shared.fd, &segment->slot, error) < 0)
			return -1;
		segment->walk = walk;
		record->segments[record->n_segments++] = segment;
	}
	return 0;
}

int record_new(struct recovery *recovery, const struct bundle *bundle, bool is_ephemeral,
               struct record **recordp, struct error *error)
{
	struct record *record = recovery->is_on ? calloc(1, sizeof(*record)) : NULL;
	size_t n_segments = 0;

	if (recovery->is_on && !record)
		return error_no_memory(error);

	if (record)
		record->fate = is_ephemeral ? TCOPY__CATALOGUE__NAME__FATE__EPHEMERAL
		                            : find_fate(bundle, &n_segments);
	if (record && record->fate == TCOPY__CATALOGUE__NAME__FATE__KEPT) {
		record->segments = calloc(n_segments + 1, sizeof(struct segment *));
		if ((record->segments ? keep_segments(&recovery->keeper, bundle, record, error)
		                      : error_no_memory(error)) < 0) {
			record_free(recovery, record);
			return -1;
		}
	}
	*recordp = record;
	return 0;
}

void record_free(struct recovery *recovery, struct record *record)
{
	if (!record)
		return;

	for (size_t i = 0; i < record->n_segments; i++) {
		struct slot *slot = record->segments[i]->slot;

		if (slot->n_refs == 1)
			record->segments[i]->slot = NULL;
		keeper_release(&recovery->keeper, slot);
	}
	free(record->segments);
	free(record);
}

void record_bequeath(struct recovery *recovery, struct record *record)
{
	for (size_t i = 0; record && i < record->n_segments; i++) {
		record->segments[i]->retired = true;
		segment_review(record->segments[i]);
	}
	record_free(recovery, record);
}

static int write_segment(struct catalogue *catalogue, const struct storage *storage,
                         struct error *error)
{
	Tcopy__Catalogue__Segment message = TCOPY__CATALOGUE__SEGMENT__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	const struct heap_key *key = &storage->heap->key;
	const struct segment *segment = storage->range ? storage->range->segment : NULL;

	if (segment) {
		message.id = segment->id;
		message.slot = segment->slot->number;
		message.bytes = segment->memory.shared.n_bytes;
	}
	message.device = wire_from_device_id(&storage->heap->device->id);
	message.sharing = (Tcopy__Sharing)key->sharing;
	message.owner = key->ownership.owner;
	message.group = key->ownership.group;
	message.mode = key->ownership.mode;
	message.pinned = key->pinned != 0;
	SET_ITEM(&item, SEGMENT, segment, &message);
	return catalogue_add(catalogue, &item, error);
}

static int write_entry(struct catalogue *catalogue, const struct bundle_entry *entry,
                       struct error *error)
{
	Tcopy__Catalogue__Entry message = TCOPY__CATALOGUE__ENTRY__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	const struct storage *storage = entry->tensor->storage;
	Tcopy__Layout layout = wire_from_packed_layout(&entry->tensor->layout, entry->tensor->dims);

	message.key = wire_from_string(entry->key);
	message.writable = entry->writable;
	message.layout = &layout;
	message.storage = storage->id;
	message.storage_bytes = storage->n_bytes;
	message.segment_offset = storage->range ? storage->range->offset : 0;
	SET_ITEM(&item, ENTRY, entry, &message);
	return catalogue_add(catalogue, &item, error);
}

static int write_bundle(struct catalogue *catalogue, const struct bundle *bundle,
                        struct error *error)
{
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;

	for (size_t i = 0; i < bundle->n_entries; i++) {
		const struct bundle_entry *entry = bundle->entries[i];
		bool stays = i > 0 && segment_of(entry) &&
		             segment_of(entry) == segment_of(bundle->entries[i - 1]);

		if ((!stays && write_segment(catalogue, entry->tensor->storage, error) < 0) ||
		    write_entry(catalogue, entry, error) < 0)
			return -1;
	}
	for (size_t done = 0; done < bundle->metadata_bytes; done += METADATA_PART_BYTES) {
		ProtobufCBinaryData part = { MIN(bundle->metadata_bytes - done,
			                         METADATA_PART_BYTES),
			                     (uint8_t *)bundle->metadata + done };

		SET_ITEM(&item, METADATA, metadata, part);
		if (catalogue_add(catalogue, &item, error) < 0)
			return -1;
	}
	return 0;
}

int record_write(struct recovery *recovery, struct record *record,
                 const struct publication *publication, struct error *error)
{
	Tcopy__Catalogue__Name message = TCOPY__CATALOGUE__NAME__INIT;
	Tcopy__Catalogue__Item item = TCOPY__CATALOGUE__ITEM__INIT;
	struct catalogue *catalogue = &recovery->catalogue;
	struct name *name = publication->target;

	if (!record)
		return 0;

	message.name = wire_from_string(name->chars);
	message.version = publication->edition->version;
	message.edition = publication->edition->id;
	message.owner = name->owner;
	message.fate = record->fate;
	message.source = wire_from_string(publication->edition->source);
	message.first_source = wire_from_string(publication->edition->first_source);
	SET_ITEM(&item, NAME, name, &message);
	catalogue_begin(catalogue);
	if (catalogue_add(catalogue, &item, error) < 0 ||
	    (record->fate == TCOPY__CATALOGUE__NAME__FATE__KEPT &&
	     write_bundle(catalogue, publication->bundle, error) < 0) ||
	    catalogue_commit(catalogue, &record->extent,
	                     name->record ? &name->record->extent : NULL, error) < 0)
		return -1;

	record_free(recovery, name->record);
	name->record = record;
	catalogue_compact(catalogue);
	return 0;
}

void record_erase(struct recovery *recovery, struct name *name)
{
	if (!name->record)
		return;

	catalogue_erase(&recovery->catalogue, &name->record->extent, name->edition->version);
	record_free(recovery, name->record);
	name->record = NULL;
	catalogue_compact(&recovery->catalogue);
}
