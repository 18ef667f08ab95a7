#include "daemon/persist/restore_bundle.h"

#include <stdlib.h>

#include "src/manifest/check.h"

struct large_bundle {
	struct table_link link;
	struct kept *kept;
	struct bundle *bundle;
};

static int find_home(struct salvage *salvage, struct bundle *bundle, const struct home *home,
                     struct error *error)
{
	size_t number = bundle->placement.n_segments - 1;
	struct served_device *served;

	if (device_id_is_host(&home->device) ||
	    !device_is_host(bundle->placement.segments[number]->heap->device))
		return salvage_refuse(error, "its record has a home out of place");
	if (!bundle->homes)
		bundle->homes = (struct heap **)calloc(bundle->manifest.header.n_segments,
		                                       sizeof(struct heap *));
	if (!bundle->homes)
		return error_no_memory(error);
	if (devices_find_for_restore(salvage->devices, &home->device, &served, error) < 0)
		return -1;
	return allocator_get_heap(served->allocator,
	                          (struct heap_key){ home->ownership, .sharing = home->sharing },
	                          &bundle->homes[number], error);
}

static int find_segments(struct salvage *salvage, struct bundle *bundle,
                         const struct kept_segment *kept, size_t n_kept, struct error *error)
{
	const struct kept_segment *end = kept + n_kept;
	struct placement *placement = &bundle->placement;

	while (placement->n_segments < bundle->manifest.header.n_segments) {
		const struct manifest_segment *described =
			&manifest_segments(&bundle->manifest)[placement->n_segments];
		struct kept_segment own = { 0 };

		if (described->id != 0 && kept < end)
			own = *kept++;
		if (own.id != described->id)
			return salvage_refuse(error, "its record does not match its manifest");
		if (salvage_get_segment(salvage, described, own.slot, own.has_unlocked_mappings,
		                        &placement->segments[placement->n_segments], error) < 0)
			return -1;
		placement->n_segments++;
		if (own.is_away && find_home(salvage, bundle, &own.home, error) < 0)
			return -1;
	}
	return kept == end ? 0 : salvage_refuse(error, "its record does not match its manifest");
}

/* Storages that lie side by side, and in no other record. Their bytes are taken in one step. */
struct run {
	struct range rest; /* taken, and in no storage yet */
	uint64_t n_bytes;
};

static int begin_run(struct run *run, const struct manifest *manifest, uint32_t first,
                     struct segment *segment, struct error *error)
{
	const struct manifest_place *places = manifest_places(manifest);
	struct range range = { segment, places[first].offset };
	uint64_t end = range.offset;

	for (uint32_t i = first; i < manifest->header.n_storages && places[i].offset == end &&
	                         places[i].segment == places[first].segment;
	     i++)
		end += align_up(manifest_storage_bytes(manifest)[i], RANGE_ALIGNMENT);
	if (heap_take_at(range, end - range.offset, error) < 0)
		return -1;

	*run = (struct run){ range, end - range.offset };
	return 0;
}

/* The caller gets a reference. */
static int find_storage(struct salvage *salvage, const struct bundle *bundle, uint32_t number,
                        struct run *run, struct storage **storagep, struct error *error)
{
	const struct manifest_place *place = &manifest_places(&bundle->manifest)[number];
	struct segment *segment = bundle->placement.segments[place->segment];
	uint64_t n_bytes = manifest_storage_bytes(&bundle->manifest)[number];
	struct range range = { segment, place->offset };

	if (run->n_bytes == 0 && salvage_is_shared(salvage, segment))
		return salvage_get_storage(salvage, segment,
		                           &(struct manifest_storage){ place->storage_id, n_bytes,
		                                                       place->offset,
		                                                       place->segment },
		                           storagep, error);
	if (run->n_bytes == 0 && begin_run(run, &bundle->manifest, number, segment, error) < 0)
		return -1;

	run->rest.offset += align_up(n_bytes, RANGE_ALIGNMENT);
	run->n_bytes -= align_up(n_bytes, RANGE_ALIGNMENT);
	allocator_count_restored(range, n_bytes);
	return storage_new(place->storage_id, range, n_bytes, storagep, error);
}

/* @firsts has room for the first entry of each storage. */
static int find_storages(struct salvage *salvage, struct bundle *bundle, uint32_t *firsts,
                         struct error *error)
{
	struct placement *placement = &bundle->placement;
	uint64_t n_largest_bytes = 0;
	uint32_t n_storages = 0;
	struct run run = { 0 };

	for (uint32_t i = 0; i < bundle->manifest.header.n_entries; i++) {
		uint32_t number = manifest_rows(&bundle->manifest)[i].storage;
		struct storage *storage;

		if (number < n_storages) {
			placement_add(placement, placement_at(placement, firsts[number]));
			continue;
		}
		if (find_storage(salvage, bundle, number, &run, &storage, error) < 0) {
			if (run.n_bytes > 0)
				heap_give_back(run.rest, run.n_bytes);
			return -1;
		}

		firsts[n_storages++] = i;
		placement_add(placement, storage);
		placement_count_storage(placement, storage, &n_largest_bytes);
		storage_unref(storage);
	}
	return 0;
}

/* Takes @manifest. It takes @slot's descriptor too, if it is one's and passes its check. */
static int fill(struct bundle_restorer *restorer, struct bundle *bundle, struct manifest *manifest,
                struct slot *slot, const struct kept_segment *kept, size_t n_kept,
                struct error *error)
{
	int fd = slot ? slot->fd : -1;
	size_t first_read_only;
	uint32_t *firsts;
	int r;

	if (manifest_check(manifest, restorer->pool, &first_read_only, error) < 0) {
		manifest_deinit(manifest);
		return -1;
	}
	if (slot)
		slot->fd = -1;
	if (bundle_take_manifest(bundle, manifest, fd, first_read_only, error) < 0 ||
	    find_segments(restorer->salvage, bundle, kept, n_kept, error) < 0)
		return -1;

	firsts = reallocarray(NULL, bundle->manifest.header.n_storages + 1, sizeof(*firsts));
	r = firsts ? find_storages(restorer->salvage, bundle, firsts, error)
	           : error_no_memory(error);
	free(firsts);
	return r;
}

static int remember(struct bundle_restorer *restorer, struct bundle *bundle, struct slot *slot,
                    struct error *error)
{
	struct large_bundle *large = calloc(1, sizeof(*large));

	if (!large || table_add(&restorer->by_slot, &large->link, &slot->number,
	                        sizeof(slot->number), error) < 0) {
		free(large);
		return error_no_memory(error);
	}
	large->bundle = bundle_ref(bundle);
	return kept_new(restorer->salvage->recovery, bundle, slot, &large->kept, error);
}

int restore_bundle(struct bundle_restorer *restorer, const Tcopy__Catalogue__Manifest *message,
                   const struct kept_segment *kept, size_t n_kept, struct bundle **bundlep,
                   struct error *error)
{
	const struct large_bundle *large = table_find(&restorer->by_slot, &message->slot,
	                                              sizeof(message->slot));
	struct slot *slot = keeper_find(&restorer->salvage->recovery->keeper, message->slot);
	struct manifest manifest;

	if (message->slot == 0) {
		if (message->bytes.len > MANIFEST_INLINE_BYTES)
			return manifest_damaged(error, "its sizes");
		if (manifest_init_copy(&manifest, message->bytes.data, message->bytes.len, error) <
		    0)
			return -1;
		return fill(restorer, *bundlep, &manifest, NULL, kept, n_kept, error);
	}
	if (large) {
		bundle_unref(*bundlep);
		*bundlep = bundle_ref(large->bundle);
		return 0;
	}

	if (!slot || !slot->is_inherited || slot->fd < 0)
		return salvage_refuse(error, "the keeper does not have its manifest");
	if (manifest_init_file(&manifest, slot->fd, error) < 0 ||
	    fill(restorer, *bundlep, &manifest, slot, kept, n_kept, error) < 0)
		return -1;
	return remember(restorer, *bundlep, slot, error);
}

void bundle_restorer_deinit(struct bundle_restorer *restorer)
{
	struct large_bundle *large;

	while ((large = table_first(&restorer->by_slot))) {
		table_remove(&restorer->by_slot, &large->link);
		kept_unref(restorer->salvage->recovery, large->kept);
		bundle_unref(large->bundle);
		free(large);
	}
}
