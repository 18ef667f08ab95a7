#include "daemon/persist/format_1.h"

#include "proto/wire.h"

static int read_segment(struct format_1 *state, struct salvage *salvage,
                        const Tcopy__Catalogue__Segment *message, struct error *error)
{
	struct manifest_segment described = { .id = message->id,
		                              .n_bytes = message->bytes,
		                              .owner = message->owner,
		                              .group = message->group,
		                              .mode = message->mode,
		                              .pinned = message->pinned != 0 };
	struct device_id device;
	enum sharing sharing;

	if (state->awaits_entry)
		return salvage_refuse(error, "a segment of its record has no tensor");
	if (wire_to_device_id(message->device, &device, error) < 0 ||
	    wire_to_sharing(message->sharing, &sharing, error) < 0)
		return -1;

	memcpy(described.device, device.bytes, sizeof(described.device));
	described.sharing = (uint8_t)sharing;
	state->awaits_entry = true;
	return salvage_get_segment(salvage, &described, message->slot, true, &state->segment,
	                           error);
}

static int read_entry(struct format_1 *state, struct salvage *salvage,
                      const Tcopy__Catalogue__Entry *message, struct bundle *draft,
                      struct error *error)
{
	struct manifest_storage described = { .id = message->storage,
		                              .n_bytes = message->storage_bytes,
		                              .offset = message->storage_bytes
		                                                ? message->segment_offset
		                                                : 0 };
	struct storage *storage;
	struct wire_text key;
	struct layout layout;
	int r;

	state->awaits_entry = false;
	if (!state->segment || (described.n_bytes > 0) != (state->segment->id != 0))
		return salvage_refuse(error, "a tensor of its record has no segment");
	if (wire_to_key(message->key, &key, error) < 0 ||
	    wire_to_layout(message->layout, &layout, error) < 0 ||
	    layout_check_fits(&layout, described.n_bytes, error) < 0 ||
	    salvage_get_storage(salvage, state->segment, &described, &storage, error) < 0)
		return -1;

	r = bundle_add(draft, key.chars, storage, &layout, message->writable, error);
	storage_unref(storage);
	return r;
}

bool format_1_has(const Tcopy__Catalogue__Item *item)
{
	return item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_SEGMENT ||
	       item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_ENTRY ||
	       item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_METADATA;
}

int format_1_read(struct format_1 *state, struct salvage *salvage,
                  const Tcopy__Catalogue__Item *item, struct bundle *draft, struct error *error)
{
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_SEGMENT)
		return read_segment(state, salvage, item->segment, error);
	if (item->kind_case == TCOPY__CATALOGUE__ITEM__KIND_ENTRY)
		return read_entry(state, salvage, item->entry, draft, error);
	return bundle_add_metadata(draft, item->metadata.data, item->metadata.len, error);
}

int format_1_finish(const struct format_1 *state, struct bundle *draft, struct error *error)
{
	if (state->awaits_entry)
		return salvage_refuse(error, "a segment of its record has no tensor");
	return bundle_seal_now(draft, error);
}
