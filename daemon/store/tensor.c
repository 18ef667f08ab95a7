#include "daemon/store/tensor.h"

#include "daemon/work/id.h"
#include "daemon/work/pool.h"

_Static_assert(sizeof(struct tensor) + sizeof(int64_t) * 2 * LAYOUT_MAX_RANK <= POOL_MAX_BYTES,
               "every tensor fits the pool");

/* The last reference to the storage goes in destroy(). */
static void on_counted(struct object *object, int change)
{
	struct tensor *tensor = CONTAINER_OF(object, struct tensor, object);

	if (change > 0 || object->n_refs > 1)
		tensor->storage->n_refs += (uint32_t)change;
}

static void destroy(struct object *object)
{
	struct tensor *tensor = CONTAINER_OF(object, struct tensor, object);

	storage_unref(tensor->storage);
	census.n_tensors--;
	pool_free(tensor);
}

static const struct segment *segment_under(const struct object *object)
{
	return CONTAINER_OF(object, struct tensor, object)->storage->range.segment;
}

static int check_access(const struct object *object, const struct credentials *user, bool writable,
                        struct error *error)
{
	return segment_check_access(segment_under(object), user, writable, error);
}

static bool holds_borrowed(const struct object *object)
{
	return segment_under(object)->loan != NULL;
}

const struct object_type tensor_type = { "tensor", on_counted, destroy, check_access,
	                                 holds_borrowed };

int tensor_new_on(struct storage *storage, const struct layout *layout, struct tensor **tensorp,
                  struct error *error)
{
	struct tensor *tensor = pool_allocate(sizeof(*tensor) + 2 * layout->rank * sizeof(int64_t));

	if (!tensor)
		return error_no_memory(error);

	tensor->object = (struct object){ .type = &tensor_type };
	tensor->storage = storage;
	tensor->is_in_bundle = false;
	tensor->layout = layout_pack(layout, tensor->dims);
	census.n_tensors++;
	*tensorp = tensor_ref(tensor);
	return 0;
}

int tensor_new(struct range range, const struct layout *layout, struct tensor **tensorp,
               struct error *error)
{
	struct storage *storage;
	int r;

	if (storage_new(id_next(), range, (uint64_t)layout_span(layout).end, &storage, error) < 0)
		return -1;
	r = tensor_new_on(storage, layout, tensorp, error);
	storage_unref(storage);
	return r;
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
	object_ref(&tensor->object);
	return tensor;
}

void tensor_unref(struct tensor *tensor)
{
	if (tensor)
		object_unref(&tensor->object);
}

void tensor_get_layout(const struct tensor *tensor, struct layout *layout)
{
	layout_unpack(&tensor->layout, tensor->dims, layout);
}
