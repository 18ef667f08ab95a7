#include "daemon/store/storage.h"

#include "daemon/memory/allocator.h"
#include "daemon/work/pool.h"

struct census census;

/* By their storages' addresses. They are rare, so a storage has no field for them. */
static struct table watchers;
static uint32_t epoch;

uint32_t storages_new_epoch(void)
{
	return ++epoch;
}

void storage_count_writer(struct storage *storage, int change)
{
	atomic_store_explicit(&storage->last_write, epoch, memory_order_release);
	atomic_store_explicit(&storage->n_writers, storage->n_writers + (uint32_t)change,
	                      memory_order_release);
}

int storage_watcher_add(struct storage_watcher *watcher, struct error *error)
{
	return table_add(&watchers, &watcher->link, (const void *)&watcher->storage,
	                 sizeof(struct storage *), error);
}

void storage_watcher_remove(struct storage_watcher *watcher)
{
	table_remove(&watchers, &watcher->link);
}

int storage_new(uint64_t id, struct range range, uint64_t n_bytes, struct storage **storagep,
                struct error *error)
{
	struct storage *storage = pool_allocate(sizeof(*storage));

	if (!storage) {
		allocator_release(range, n_bytes);
		return error_no_memory(error);
	}

	*storage = (struct storage){ .id = id, .n_bytes = n_bytes, .range = range, .n_refs = 1 };
	census.n_storages++;
	*storagep = storage;
	return 0;
}

void storage_unref(struct storage *storage)
{
	struct storage_watcher *watcher;

	if (!storage || --storage->n_refs > 0)
		return;

	while (table_count(&watchers) > 0 &&
	       (watcher = table_find(&watchers, (const void *)&storage,
	                             sizeof(struct storage *)))) {
		storage_watcher_remove(watcher);
		watcher->on_gone(watcher);
	}
	allocator_release(storage->range, storage->n_bytes);
	census.n_storages--;
	pool_free(storage);
}

int segment_check_lender(const struct segment *segment, struct error *error)
{
	if (segment->loan && segment->loan->lender_is_gone)
		return error_set(error, ERROR_NOT_FOUND,
		                 "the tensor is borrowed, and its lender, pid %d, is gone",
		                 segment->loan->lender_pid);
	return 0;
}

int segment_check_access(const struct segment *segment, const struct credentials *user,
                         bool writable, struct error *error)
{
	if (ownership_check(&segment->heap->key.ownership, user, writable, error) < 0)
		return -1;
	return segment_check_lender(segment, error);
}

int storage_check_view(const struct storage *storage, const struct layout *view,
                       struct error *error)
{
	if (range_address(storage->range) % (uint64_t)dtype_size(view->dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the borrowed storage is not aligned for %s",
		                 dtype_name(view->dtype));
	return layout_check_bounds(view, storage->n_bytes, error);
}
