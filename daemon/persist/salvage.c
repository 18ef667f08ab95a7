#include "daemon/persist/salvage.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/memory/lease.h"
#include "proto/wire.h"
#include "src/device/host/memfd.h"

struct salvaged_storage {
	struct table_link link;
	struct storage *storage;
};

int salvage_mention(struct salvage *salvage, uint64_t segment_id, unsigned n_times,
                    struct error *error)
{
	struct salvaged_segment *known = table_find(&salvage->segments, &segment_id,
	                                            sizeof(segment_id));

	if (!known) {
		known = calloc(1, sizeof(*known));
		if (!known)
			return error_no_memory(error);
		known->id = segment_id;
		if (table_add(&salvage->segments, &known->link, &known->id, sizeof(known->id),
		              error) < 0) {
			free(known);
			return -1;
		}
	}
	known->n_mentions = MIN(known->n_mentions + n_times, 2);
	return 0; // NOLINT(clang-analyzer-unix.Malloc): the table has it
}

static int find_heap(struct salvage *salvage, const struct manifest_segment *described,
                     struct heap **heapp, struct error *error)
{
	struct heap_key key = { .ownership = { described->owner, described->group,
		                               described->mode },
		                .pinned = described->pinned != 0 };
	struct served_device *served;
	struct device_id device;

	memcpy(device.bytes, described->device, sizeof(device.bytes));
	if (described->borrowed)
		return salvage_refuse(error, "borrowed memory ends with its daemon");
	if (wire_to_sharing(described->sharing, &key.sharing, error) < 0 ||
	    devices_find_for_restore(salvage->devices, &device, &served, error) < 0 ||
	    allocator_get_heap(served->allocator, key, heapp, error) < 0)
		return -1;

	/* The last daemon has shared memory this way, which is as good as a test. */
	if (described->id != 0)
		served->starter.verdicts.untried &= ~(1U << key.sharing);
	return 0;
}

static int import(struct salvage *salvage, struct salvaged_segment *known, struct heap *heap,
                  uint64_t n_bytes, uint32_t slot_number, struct error *error)
{
	struct slot *slot = keeper_find(&salvage->recovery->keeper, slot_number);
	const struct device *device = heap->device;
	struct stat status;

	if (!slot || !slot->is_inherited || slot->fd < 0)
		return salvage_refuse(error, "the keeper does not have its memory");
	if (n_bytes == 0 || n_bytes > LAYOUT_MAX_BYTES || heap->key.sharing == SHARING_IPC ||
	    n_bytes % (device->page_bytes ? device->page_bytes : device->granularity) != 0 ||
	    (device_is_host(device) &&
	     (fstat(slot->fd, &status) < 0 || (uint64_t)status.st_size != n_bytes)))
		return salvage_refuse(error, "its record does not match its memory");

	/* Clients that have it mapped go on using that mapping, under the same id. */
	if (segment_restore(heap, known->id, slot->fd, n_bytes, &known->segment, error) < 0)
		return -1;
	slot->fd = -1;
	return kept_new(salvage->recovery, known->segment, slot, &known->kept, error);
}

int salvage_get_segment(struct salvage *salvage, const struct manifest_segment *described,
                        uint32_t slot, bool has_unlocked_mappings, struct segment **segmentp,
                        struct error *error)
{
	struct salvaged_segment *known = table_find(&salvage->segments, &described->id,
	                                            sizeof(described->id));
	struct heap *heap;

	if (find_heap(salvage, described, &heap, error) < 0)
		return -1;
	if (described->id == 0) {
		*segmentp = &heap->null_segment;
		return 0;
	}

	if (!known->segment && import(salvage, known, heap, described->n_bytes, slot, error) < 0)
		return -1;
	if (known->segment->heap != heap || known->kept->slot->number != slot ||
	    known->segment->n_bytes != described->n_bytes)
		return salvage_refuse(error, "records disagree about its memory");

	/* A format 1 daemon made its memfds read-only, and each writable export now reopens one. */
	if (has_unlocked_mappings && !known->has_unlocked_mappings && device_is_host(heap->device))
		fchmod(known->segment->memory.shared.fd, MEMFD_MODE);
	known->has_unlocked_mappings |= has_unlocked_mappings;
	*segmentp = known->segment;
	return 0;
}

bool salvage_is_shared(const struct salvage *salvage, const struct segment *segment)
{
	const struct salvaged_segment *known = table_find(&salvage->segments, &segment->id,
	                                                  sizeof(segment->id));

	return segment->id == 0 || known->n_mentions > 1;
}

static int remember(struct salvage *salvage, struct storage *storage, struct error *error)
{
	struct salvaged_storage *known = malloc(sizeof(*known));

	if (!known || table_add(&salvage->storages, &known->link, &storage->id, sizeof(storage->id),
	                        error) < 0) {
		free(known);
		return error_no_memory(error);
	}
	known->storage = storage_ref(storage);
	return 0;
}

int salvage_get_storage(struct salvage *salvage, struct segment *segment,
                        const struct manifest_storage *described, struct storage **storagep,
                        struct error *error)
{
	const struct salvaged_storage *known = table_find(&salvage->storages, &described->id,
	                                                  sizeof(described->id));
	struct range range = { segment, described->offset };
	struct storage *storage = known ? known->storage : NULL;

	/* A record must mean the same once the others that share its storages have gone. */
	if (storage &&
	    (storage->range.segment != segment || storage->range.offset != range.offset ||
	     storage->n_bytes != described->n_bytes))
		return salvage_refuse(error, "records disagree about its memory");
	if (storage) {
		*storagep = storage_ref(storage);
		return 0;
	}

	if (described->n_bytes > 0 && heap_take_at(range, described->n_bytes, error) < 0)
		return -1;
	allocator_count_restored(range, described->n_bytes);
	if (storage_new(described->id, range, described->n_bytes, &storage, error) < 0)
		return -1;
	if (remember(salvage, storage, error) < 0) {
		storage_unref(storage);
		return -1;
	}
	*storagep = storage;
	return 0;
}

void salvage_deinit(struct salvage *salvage, bool is_whole)
{
	struct salvaged_storage *storage;
	struct salvaged_segment *known;

	while ((storage = table_first(&salvage->storages))) {
		table_remove(&salvage->storages, &storage->link);
		storage_unref(storage->storage);
		free(storage);
	}
	while ((known = table_first(&salvage->segments))) {
		table_remove(&salvage->segments, &known->link);
		kept_unref(salvage->recovery, known->kept);
		if (known->segment && is_whole)
			segment_refund_inherited_holes(known->segment);
		if (known->segment && is_whole && !known->has_unlocked_mappings) {
			known->segment->users.are_unknown = false;
			segment_doubt_users(known->segment);
			trimmer_review(&allocator_of(known->segment->heap)->trimmer);
		}
		if (known->segment)
			segment_release(known->segment);
		free(known);
	}
}
