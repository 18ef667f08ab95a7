#include "daemon/store/placement.h"

#include <stdlib.h>

/* Gives pointers numbers, in the order in which they first come. */
struct numbering {
	struct hash_key secret;
	const void **pointers; /* by number */
	uint32_t *slots;       /* a number + 1, or 0 */
	size_t count, n_slots;
};

int placement_reserve(struct placement *placement, size_t n_more, struct error *error)
{
	return growing_bytes_reserve(&placement->entries, n_more * sizeof(struct storage *), error);
}

void placement_add(struct placement *placement, struct storage *storage)
{
	((struct storage **)(void *)placement->entries.bytes)[placement_count(placement)] =
		storage_ref(storage);
	placement->entries.n_bytes += sizeof(struct storage *);
	census.n_tensors++;
}

void placement_drop_last(struct placement *placement)
{
	storage_unref(placement_at(placement, placement_count(placement) - 1));
	placement->entries.n_bytes -= sizeof(struct storage *);
	census.n_tensors--;
}

void placement_deinit(struct placement *placement)
{
	free(placement->entries.bytes);
	free((void *)placement->segments);
}

void placement_count_storage(struct placement *placement, const struct storage *storage,
                             uint64_t *n_largest_bytes)
{
	placement->n_bytes += storage->n_bytes;
	placement->has_borrowed |= storage_heap(storage)->key.borrowed != 0;
	if (storage->n_bytes > *n_largest_bytes) {
		*n_largest_bytes = storage->n_bytes;
		placement->home = storage_heap(storage)->device;
	}
}

/* It needs numbering_deinit() even if this fails. */
static bool numbering_init(struct numbering *numbering, size_t max_count)
{
	*numbering = (struct numbering){ .secret = hash_key_random(),
		                         .n_slots = 2 * max_count + 1 };
	numbering->pointers = reallocarray(NULL, max_count + 1, sizeof(void *));
	numbering->slots = calloc(numbering->n_slots, sizeof(*numbering->slots));
	return numbering->pointers && numbering->slots;
}

static void numbering_deinit(struct numbering *numbering)
{
	free((void *)numbering->pointers);
	free(numbering->slots);
}

static uint32_t number_of(struct numbering *numbering, const void *pointer)
{
	size_t slot = hash_word(&numbering->secret, (uintptr_t)pointer) % numbering->n_slots;

	while (numbering->slots[slot] && numbering->pointers[numbering->slots[slot] - 1] != pointer)
		slot = (slot + 1) % numbering->n_slots;
	if (!numbering->slots[slot]) {
		numbering->pointers[numbering->count++] = pointer;
		numbering->slots[slot] = (uint32_t)numbering->count;
	}
	return numbering->slots[slot] - 1;
}

static struct manifest_segment describe_segment(const struct segment *segment)
{
	const struct heap_key *key = &segment->heap->key;
	struct manifest_segment row = { .id = segment->id,
		                        .n_bytes = segment->n_bytes,
		                        .owner = key->ownership.owner,
		                        .group = key->ownership.group,
		                        .mode = key->ownership.mode,
		                        .sharing = (uint8_t)key->sharing,
		                        .pinned = key->pinned != 0,
		                        .borrowed = key->borrowed != 0 };

	memcpy(row.device, segment->heap->device->id.bytes, sizeof(row.device));
	return row;
}

static int list_storages(struct placement *placement, struct numbering *storages,
                         struct numbering *segments, struct manifest_placement *listed,
                         struct error *error)
{
	size_t n_entries = placement_count(placement);
	uint64_t n_largest_bytes = 0;

	listed->storage_numbers = reallocarray(NULL, n_entries + 1, sizeof(uint32_t));
	listed->storages = reallocarray(NULL, n_entries + 1, sizeof(*listed->storages));
	if (!listed->storage_numbers || !listed->storages || !numbering_init(storages, n_entries) ||
	    !numbering_init(segments, n_entries))
		return error_no_memory(error);

	placement->n_bytes = 0;
	for (size_t i = 0; i < n_entries; i++) {
		const struct storage *storage = placement_at(placement, i);

		listed->storage_numbers[i] = number_of(storages, storage);
		if (listed->storage_numbers[i] < listed->n_storages)
			continue;
		listed->storages[listed->n_storages++] =
			(struct manifest_storage){ storage->id, storage->n_bytes,
			                           storage->range.offset,
			                           number_of(segments, storage->range.segment) };
		placement_count_storage(placement, storage, &n_largest_bytes);
	}
	return 0;
}

static int list_segments(struct placement *placement, const struct manifest_draft *draft,
                         const struct numbering *segments, struct manifest_placement *listed,
                         struct error *error)
{
	free((void *)placement->segments);
	placement->segments = calloc(segments->count + 1, sizeof(struct segment *));
	listed->segments = calloc(segments->count + 1, sizeof(*listed->segments));
	if (!placement->segments || !listed->segments)
		return error_no_memory(error);

	placement->n_segments = listed->n_segments = segments->count;
	for (size_t i = 0; i < segments->count; i++) {
		placement->segments[i] = (struct segment *)segments->pointers[i];
		listed->segments[i] = describe_segment(placement->segments[i]);
	}
	for (size_t i = 0; i < draft->n_entries; i++)
		listed->segments[listed->storages[listed->storage_numbers[i]].segment].is_written |=
			manifest_draft_is_writable(draft, i);
	return 0;
}

int placement_describe(struct placement *placement, const struct manifest_draft *draft,
                       struct manifest *manifest, int *fd, struct error *error)
{
	struct numbering storages = { 0 }, segments = { 0 };
	struct manifest_placement listed = { 0 };
	int r = list_storages(placement, &storages, &segments, &listed, error);

	if (r == 0)
		r = list_segments(placement, draft, &segments, &listed, error);
	numbering_deinit(&storages);
	numbering_deinit(&segments);
	if (r == 0)
		r = manifest_build(draft, &listed, manifest, fd, error);
	free(listed.storage_numbers);
	free(listed.storages);
	free(listed.segments);
	return r;
}
