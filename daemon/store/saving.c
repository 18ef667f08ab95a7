#include "daemon/store/saving.h"

#include <stdlib.h>

#include "daemon/memory/lease.h"
#include "daemon/store/spares.h"

struct numbered {
	const struct storage *storage;
	uint32_t number;
};

static int compare_storages(const void *left, const void *right)
{
	const struct numbered *a = left, *b = right;

	return (a->storage->id > b->storage->id) - (a->storage->id < b->storage->id);
}

/* The bundle's storages, sorted. NULL if there is no memory. */
static struct numbered *list_storages(const struct bundle *bundle)
{
	struct numbered *list = calloc(bundle->manifest.header.n_storages + 1, sizeof(*list));
	uint32_t count = 0;

	for (size_t i = 0; list && i < bundle_count(bundle); i++)
		if (entry_is_first(&bundle->manifest, i, &count))
			list[count - 1] = (struct numbered){ placement_at(&bundle->placement, i),
				                             count - 1 };
	if (list)
		qsort(list, count, sizeof(*list), compare_storages);
	return list;
}

/* A move keeps the storages' numbers, so those of the name's bundle are those of its files. */
static int describe(struct writing *writing, const struct index *base, struct piece *pieces,
                    struct error *error)
{
	const struct saving *saving = CONTAINER_OF(writing, struct saving, writing);
	const struct bundle *bundle = saving->bundle;
	size_t n_known = base ? saving->base_bundle->manifest.header.n_storages : 0;
	struct numbered *known = base ? list_storages(saving->base_bundle) : NULL;
	uint32_t count = 0;

	if (base && !known)
		return error_no_memory(error);

	for (size_t i = 0; i < bundle_count(bundle); i++) {
		const struct storage *storage = placement_at(&bundle->placement, i);
		const struct numbered *found;
		struct piece *piece;

		if (!entry_is_first(&bundle->manifest, i, &count))
			continue;
		piece = &pieces[count - 1];
		piece->range = storage->range;
		found = known ? bsearch(&(struct numbered){ storage, 0 }, known, n_known,
		                        sizeof(*known), compare_storages)
		              : NULL;
		if (!found || found->number >= base->manifest.header.n_storages ||
		    manifest_storage_bytes(&base->manifest)[found->number] != storage->n_bytes)
			continue;
		piece->row = base->rows[found->number];
		piece->state = storage_is_unwritten_since(storage, saving->base_epoch)
		                       ? PIECE_DONE
		                       : PIECE_DOUBTED;
	}
	free(known);
	return 0;
}

static void let_base_go(struct saving *saving)
{
	bundle_unpin(saving->base_bundle);
	stored_unref(saving->base);
	saving->base_bundle = NULL;
	saving->base = NULL;
}

static void finish(struct waiter *step, const struct error *failure)
{
	struct saving *saving = CONTAINER_OF(step, struct saving, step);

	let_base_go(saving);
	bundle_unpin(saving->bundle);
	if (!failure)
		saving->stored->epoch = saving->epoch;
	saving->waiter->done(saving->waiter, failure);
}

static int make_stored(struct saving *saving, struct error *error)
{
	const struct writing *writing = &saving->writing;
	struct folder *folder = saving->store->folder;
	struct stored *stored;

	if (stored_new(folder, (size_t)__builtin_popcountll(writing->kept_files) + 1, &stored,
	               error) < 0)
		return -1;

	saving->stored = stored;
	stored->payer = saving->payer;
	stored->homes = saving->homes.homes;
	saving->homes.homes = (struct homes){ 0 };
	for (size_t i = 0; i < STORED_MAX_FILES; i++) {
		if (writing->kept_files >> i & 1) {
			stored->files[stored->n_files] = saving->base->files[i];
			stored->files[stored->n_files++]->n_refs++;
		}
	}
	/* If none of its files is kept, the base may be a spare. */
	if (writing->kept_files == 0)
		let_base_go(saving);

	spares_make_room(saving->store, saving->payer, writing->n_file_bytes);
	if (data_file_new(folder, name_key_of(saving->name), saving->payer, writing->n_file_bytes,
	                  &stored->files[stored->n_files], error) < 0)
		return -1;
	stored->n_files++;
	return 0;
}

static void on_planned(struct waiter *step, const struct error *failure)
{
	struct saving *saving = CONTAINER_OF(step, struct saving, step);
	struct error error;

	step->done = finish;
	if (failure) {
		finish(step, failure);
	} else if (saving->writing.n_file_bytes == 0) {
		saving->stored = stored_ref(saving->base);
		finish(step, NULL);
	} else if (make_stored(saving, &error) < 0) {
		finish(step, &error);
	} else {
		writing_start(&saving->writing, saving->stored);
	}
}

/* One that the daemon does not know of may write at any time, and leave no trace. */
static bool are_all_users_known(const struct bundle *bundle)
{
	for (size_t i = 0; i < bundle->placement.n_segments; i++)
		if (!segment_prove_users(bundle->placement.segments[i]))
			return false;
	return true;
}

static void on_awake(struct waiter *step, const struct error *failure)
{
	struct saving *saving = CONTAINER_OF(step, struct saving, step);
	struct error error;

	if (failure || bundle_homes_init(&saving->homes, saving->bundle, &error) < 0) {
		finish(step, failure ? failure : &error);
		return;
	}

	saving->epoch = are_all_users_known(saving->bundle) ? storages_new_epoch() : 0;
	saving->writing = (struct writing){ .folder = saving->store->folder,
		                            .manifest = &saving->bundle->manifest,
		                            .home_numbers = saving->homes.numbers,
		                            .base = saving->base,
		                            .is_same_bundle = saving->base_bundle == saving->bundle,
		                            .progress = saving->progress,
		                            .waiter = step,
		                            .describe = describe };
	step->done = on_planned;
	writing_start_plan(&saving->writing);
}

void saving_start(struct saving *saving)
{
	const struct name *name = names_get(&saving->store->names, saving->name);

	bundle_pin(saving->bundle);
	if (name && name->bundle && name->stored) {
		saving->base_bundle = bundle_pin(name->bundle);
		saving->base = stored_ref(name->stored);
		saving->base_epoch = name->stored->epoch;
	}
	saving->step.done = on_awake;
	saving->awakening = (struct awakening){ saving->store->devices, saving->bundle,
		                                .waiter = &saving->step };
	awakening_start(&saving->awakening);
}

void saving_leave_in_doubt(struct saving *saving)
{
	if (saving->stored && saving->writing.n_file_bytes > 0)
		saving->stored->files[saving->stored->n_files - 1]->is_in_doubt = true;
}

void saving_deinit(struct saving *saving)
{
	writing_deinit(&saving->writing);
	bundle_homes_deinit(&saving->homes);
	stored_unref(saving->stored);
	saving->stored = NULL;
}

struct name_facts version_facts(const struct version *version, struct stored *stored)
{
	return (struct name_facts){ version->name,         version->source, version->first_source,
		                    version->number,       version->id,     version->owner,
		                    version->policy.evict, stored };
}
