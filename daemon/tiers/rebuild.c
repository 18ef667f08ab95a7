/* Each stage is a part of one chore, which stops while a creation or the seal is under way. */
#include "daemon/tiers/rebuild.h"

#include <stdlib.h>

#define BATCH_ITEMS 1024

enum {
	STAGE_OVER,    /* the next one is set */
	STAGE_UNSPENT, /* the turn has no credit left */
	STAGE_AWAY,    /* something else will queue the chore again, or it has ended */
};

static int release(struct rebuild *rebuild);

static bool spend(const struct rebuild *rebuild, int n_items)
{
	return chores_spend(&rebuild->store->chores, n_items);
}

static int go_to(struct rebuild *rebuild, int (*stage)(struct rebuild *rebuild))
{
	rebuild->stage = stage;
	rebuild->next = 0;
	return STAGE_OVER;
}

static void resume(struct rebuild *rebuild, const struct error *failure)
{
	if (failure) {
		rebuild->failure = *failure;
		go_to(rebuild, release);
	}
	chores_queue(&rebuild->store->chores, &rebuild->chore);
}

static size_t home_of(const struct rebuild *rebuild, size_t storage)
{
	return rebuild->home_numbers[manifest_places(rebuild->manifest)[storage].segment];
}

static uint64_t padded_bytes(const struct rebuild *rebuild, size_t storage)
{
	return align_up(manifest_storage_bytes(rebuild->manifest)[storage], RANGE_ALIGNMENT);
}

/* The bundle has references of its own by now, or has failed. */
static int release(struct rebuild *rebuild)
{
	const struct error *failure = rebuild->failure.code ? &rebuild->failure : NULL;
	struct heap **homes = failure ? NULL : rebuild->bundle->homes;

	for (; rebuild->next < rebuild->manifest->header.n_storages; rebuild->next++) {
		size_t i = rebuild->next;

		if (!spend(rebuild, 1))
			return STAGE_UNSPENT;
		if (homes && rebuild->storages[i] != rebuild->old_storages[i])
			homes[manifest_places(&rebuild->bundle->manifest)[i].segment] =
				storage_heap(rebuild->old_storages[i]);
		storage_unref(rebuild->storages[i]);
	}
	rebuild->waiter->done(rebuild->waiter, failure);
	return STAGE_AWAY;
}

static void on_sealed(struct waiter *sealing, const struct error *failure)
{
	struct rebuild *rebuild = CONTAINER_OF(sealing, struct rebuild, sealing);
	struct bundle *bundle = rebuild->bundle;

	if (!failure && rebuild->is_for_host) {
		bundle->homes = (struct heap **)calloc(bundle->placement.n_segments + 1,
		                                       sizeof(struct heap *));
		if (!bundle->homes)
			error_no_memory(&rebuild->failure);
	}
	go_to(rebuild, release);
	resume(rebuild, failure);
}

static int place(struct rebuild *rebuild)
{
	const struct manifest *manifest = rebuild->manifest;
	struct error error;
	int r;

	for (; rebuild->next < manifest->header.n_entries; rebuild->next++) {
		uint32_t number = manifest_rows(manifest)[rebuild->next].storage;

		if (!spend(rebuild, 1))
			return STAGE_UNSPENT;
		placement_add(&rebuild->bundle->placement, rebuild->storages[number]);
		rebuild->n_shared_entries += rebuild->storages[number] ==
		                             rebuild->old_storages[number];
	}

	rebuild->sealing.done = on_sealed;
	r = bundle_seal(rebuild->bundle, &error);
	if (r > 0)
		bundle_await_seal(rebuild->bundle, &rebuild->sealing);
	else
		on_sealed(&rebuild->sealing, r < 0 ? &error : NULL);
	return STAGE_AWAY;
}

/* A storage that may differ from its file still may once it has moved. */
static void on_created(struct creation *creation, struct error *failure)
{
	struct rebuild *rebuild = CONTAINER_OF(creation, struct rebuild, creation);

	for (size_t i = 0; !failure && i < rebuild->n_items; i++) {
		struct storage *storage = storage_ref(rebuild->items[i].tensor->storage);
		const struct storage *old = rebuild->old_storages[rebuild->item_numbers[i]];

		storage->last_write = old ? old->last_write : 0;
		rebuild->storages[rebuild->item_numbers[i]] = storage;
		tensor_unref(rebuild->items[i].tensor);
	}
	rebuild->starved = failure ? creation->served->device : NULL;
	rebuild->n_items = 0;
	resume(rebuild, failure);
}

/* On the host, each segment is for one home, which is how a bundle remembers those. */
static void create_items(struct rebuild *rebuild, const struct target *target)
{
	struct creation *creation = &rebuild->creation;
	struct error error;

	*creation = (struct creation){ .devices = rebuild->store->devices,
		                       .served = target->served,
		                       .key = target->key,
		                       .is_exclusive = rebuild->is_for_host,
		                       .is_quiet = true,
		                       .evicts_until_ms = rebuild->evicts_until_ms,
		                       .items = rebuild->items,
		                       .n_items = rebuild->n_items,
		                       .done = on_created };
	for (size_t i = 0; i < rebuild->homes->count; i++)
		if (rebuild->targets[i].served == target->served)
			creation->n_later_bytes += rebuild->targets[i].n_bytes_left;
	if (progress_check(rebuild->progress, &error) < 0 || creation_start(creation, &error) < 0)
		resume(rebuild, &error);
}

static int allocate(struct rebuild *rebuild)
{
	struct target *target;
	size_t max_items;

	if (rebuild->home == rebuild->homes->count)
		return go_to(rebuild, place);

	target = &rebuild->targets[rebuild->home];
	max_items = target->key.sharing == SHARING_IPC ? 1 : BATCH_ITEMS;
	for (; rebuild->next < rebuild->manifest->header.n_storages && rebuild->n_items < max_items;
	     rebuild->next++) {
		size_t i = rebuild->next;
		int64_t n_bytes = (int64_t)manifest_storage_bytes(rebuild->manifest)[i];

		if (!spend(rebuild, 1))
			return STAGE_UNSPENT;
		if (rebuild->storages[i] || home_of(rebuild, i) != rebuild->home)
			continue;
		target->n_bytes_left -= padded_bytes(rebuild, i);
		rebuild->item_numbers[rebuild->n_items] = (uint32_t)i;
		rebuild->items[rebuild->n_items++] = (struct creation_item){
			.layout = { DTYPE_UINT8, 1, 0, { n_bytes }, { 1 }, 0 }
		};
	}
	if (rebuild->n_items == 0) {
		rebuild->home++;
		return go_to(rebuild, allocate);
	}
	create_items(rebuild, target);
	return STAGE_AWAY;
}

static int share_or_count(struct rebuild *rebuild)
{
	for (; rebuild->next < rebuild->manifest->header.n_entries; rebuild->next++) {
		struct target *target;
		struct storage *old;
		uint32_t number;

		if (!spend(rebuild, 1))
			return STAGE_UNSPENT;
		if (!entry_is_first(rebuild->manifest, rebuild->next, &rebuild->n_met))
			continue;
		number = rebuild->n_met - 1;
		target = &rebuild->targets[home_of(rebuild, number)];
		old = rebuild->old ? placement_at(&rebuild->old->placement, rebuild->next) : NULL;
		rebuild->old_storages[number] = old;
		if (old &&
		    (old->n_bytes == 0 || storage_heap(old)->device == target->served->device))
			rebuild->storages[number] = storage_ref(old);
		else
			target->n_bytes_left += padded_bytes(rebuild, number);
	}
	return go_to(rebuild, allocate);
}

static bool step(struct chore *chore)
{
	struct rebuild *rebuild = CONTAINER_OF(chore, struct rebuild, chore);
	int r;

	while ((r = rebuild->stage(rebuild)) == STAGE_OVER)
		;
	return r == STAGE_AWAY;
}

/* A GPU takes pinned memory at its full speed. */
static int find_targets(struct rebuild *rebuild, struct error *error)
{
	struct devices *devices = rebuild->store->devices;

	for (size_t i = 0; i < rebuild->homes->count; i++) {
		const struct home *home = &rebuild->homes->list[i];
		struct target *target = &rebuild->targets[i];

		if (rebuild->is_for_host)
			*target = (struct target){ &devices->list[0],
				                   { home->ownership, .pinned = true },
				                   0 };
		else if (home_resolve(home, devices, &target->served, &target->key, error) < 0)
			return -1;
	}
	return 0;
}

int rebuild_start(struct rebuild *rebuild, struct error *error)
{
	size_t count = rebuild->manifest->header.n_storages + 1;

	rebuild->storages = (struct storage **)calloc(2 * count, sizeof(struct storage *));
	rebuild->items = calloc(MIN(count, BATCH_ITEMS), sizeof(*rebuild->items));
	rebuild->item_numbers = calloc(MIN(count, BATCH_ITEMS), sizeof(uint32_t));
	if (!rebuild->storages || !rebuild->items || !rebuild->item_numbers)
		return error_no_memory(error);
	if (find_targets(rebuild, error) < 0 ||
	    bundle_new(&rebuild->store->bundles, rebuild->account, &rebuild->bundle, error) < 0 ||
	    bundle_copy_model(rebuild->bundle, rebuild->manifest, rebuild->first_read_only, error) <
	            0)
		return -1;

	rebuild->old_storages = rebuild->storages + count;
	rebuild->stage = share_or_count;
	rebuild->chore.step = step;
	resume(rebuild, NULL);
	return 0;
}

void rebuild_deinit(struct rebuild *rebuild)
{
	bundle_unref(rebuild->bundle);
	free((void *)rebuild->storages);
	free(rebuild->items);
	free(rebuild->item_numbers);
	rebuild->bundle = NULL;
	rebuild->storages = NULL;
	rebuild->items = NULL;
	rebuild->item_numbers = NULL;
}
