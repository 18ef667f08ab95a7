#include "daemon/store/tensor.h"

#include <stdlib.h>

#include "daemon/work/id.h"
#include "daemon/memory/allocator.h"

int storage_check_lender(const struct storage *storage, struct error *error)
{
	const struct loan *loan = storage->range ? storage->range->segment->loan : NULL;

	if (loan && loan->lender_is_gone)
		return error_set(error, ERROR_NOT_FOUND,
		                 "the tensor is borrowed, and its lender, pid %d, is gone",
		                 loan->lender_pid);
	return 0;
}

int storage_check_access(const struct storage *storage, const struct credentials *user,
                         bool writable, struct error *error)
{
	if (ownership_check(&storage->heap->key.ownership, user, writable, error) < 0)
		return -1;
	return storage_check_lender(storage, error);
}

int storage_check_view(const struct storage *storage, const struct layout *view,
                       struct error *error)
{
	if (storage->range &&
	    range_address(storage->range) % (uint64_t)dtype_size(view->dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the borrowed storage is not aligned for %s",
		                 dtype_name(view->dtype));
	return layout_check_bounds(view, storage->n_bytes, error);
}

static int tensor_new_on(struct storage *storage, const struct layout *layout,
                         struct tensor **tensorp, struct error *error)
{
	struct tensor *tensor = malloc(sizeof(*tensor) + 2 * layout->rank * sizeof(int64_t));

	if (!tensor)
		return error_no_memory(error);

	tensor->n_refs = 0;
	tensor->weak_refs = NULL;
	tensor->storage = storage;
	tensor->layout = layout_pack(layout, tensor->dims);
	storage->census->n_tensors++;
	*tensorp = tensor_ref(tensor);
	return 0;
}

static void storage_free(struct storage *storage)
{
	allocator_release(storage->range, storage->n_bytes);
	storage->census->n_storages--;
	free(storage);
}

int tensor_new(struct census *census, struct heap *heap, struct range *range,
               const struct layout *layout, struct tensor **tensorp, struct error *error)
{
	uint64_t n_bytes = (uint64_t)layout_span(layout).end;
	struct storage *storage = malloc(sizeof(*storage));

	if (!storage) {
		allocator_release(range, n_bytes);
		return error_no_memory(error);
	}

	*storage = (struct storage){
		.id = id_next(), .n_bytes = n_bytes, .heap = heap, .range = range, .census = census
	};
	census->n_storages++;
	if (tensor_new_on(storage, layout, tensorp, error) < 0) {
		storage_free(storage);
		return -1;
	}
	return 0;
}

int tensor_new_view(const struct tensor *base, const struct layout *layout, struct tensor **tensorp,
                    struct error *error)
{
	struct layout view = *layout;
	struct layout base_layout;

	tensor_get_layout(base, &base_layout);
	if (layout_rebase(&view, &base_layout, error) < 0 ||
	    layout_check_fits(&view, base->storage->n_bytes, error) < 0 ||
	    storage_check_view(base->storage, &view, error) < 0)
		return -1;
	return tensor_new_on(base->storage, &view, tensorp, error);
}

struct tensor *tensor_ref(struct tensor *tensor)
{
	tensor->n_refs++;
	tensor->storage->n_refs++;
	return tensor;
}

void tensor_unref(struct tensor *tensor)
{
	struct storage *storage;

	if (!tensor)
		return;

	storage = tensor->storage;
	if (--tensor->n_refs == 0) {
		while (tensor->weak_refs)
			tensor->weak_refs->on_gone(tensor->weak_refs);
		storage->census->n_tensors--;
		free(tensor);
	}
	if (--storage->n_refs == 0)
		storage_free(storage);
}

void tensor_get_layout(const struct tensor *tensor, struct layout *layout)
{
	layout_unpack(&tensor->layout, tensor->dims, layout);
}
