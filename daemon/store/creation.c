#include "daemon/store/creation.h"

#include <stdlib.h>

static void finish(struct job *job, struct error *failure)
{
	struct creation *creation = CONTAINER_OF(job, struct creation, job);

	free(creation->writes);
	if (failure && !creation->is_quiet) {
		struct text what = layout_text(&creation->items[0].layout);

		if (creation->n_items > 1)
			text_append(&what, " and %zu more", creation->n_items - 1);
		error_prefix(failure, "cannot create %s on %s", what.chars,
		             device_text(creation->served->device).chars);
	}
	for (size_t i = 0; failure && i < creation->n_items; i++) {
		tensor_unref(creation->items[i].tensor);
		creation->items[i].tensor = NULL;
	}
	creation->done(creation, failure);
}

static int write_values(struct job *job, struct stream *stream, struct error *error)
{
	const struct creation *creation = CONTAINER_OF(job, struct creation, job);
	const struct device_ops *ops = stream->device->ops;
	struct error later;

	if (ops->write_small(stream, creation->writes, creation->n_writes, error) < 0) {
		ops->synchronise(stream, &later);
		return -1;
	}
	return ops->synchronise(stream, error);
}

/* Takes @range. */
static int make_tensor(struct creation *creation, struct creation_item *item, struct range range,
                       struct error *error)
{
	if (tensor_new(range, &item->layout, &item->tensor, error) < 0)
		return -1;
	creation->n_bytes_left -= align_up(item->n_bytes, RANGE_ALIGNMENT);
	if (!item->values)
		return 0;

	if (!creation->writes)
		creation->writes = calloc(creation->n_items, sizeof(*creation->writes));
	if (!creation->writes)
		return error_no_memory(error);
	creation->writes[creation->n_writes++] = (struct small_write){
		range_address(range), item->values, (uint32_t)align_up(item->n_bytes, 4)
	};
	return 0;
}

/* Whether the current allocation is for this item, which lies between its first and its end. */
static bool is_wanted(const struct creation *creation, const struct creation_item *item)
{
	return !item->tensor && item->n_bytes > 0 && item->size_class == creation->key.size_class;
}

/* Sizes the allocation for the items from the first on that one segment may hold. */
static void size_allocation(struct creation *creation)
{
	uint64_t max_bytes = allocator_pack_bytes(creation->served->allocator);
	struct allocation *allocation = &creation->allocation;
	size_t count = 0;

	allocation->n_bytes = 0;
	for (creation->end = creation->first; creation->end < creation->n_items; creation->end++) {
		const struct creation_item *item = &creation->items[creation->end];
		uint64_t n_bytes = align_up(allocation->n_bytes, RANGE_ALIGNMENT) + item->n_bytes;

		if (!is_wanted(creation, item))
			continue;
		if (count > 0 && n_bytes > max_bytes)
			break;
		allocation->n_bytes = n_bytes;
		count++;
	}
	allocation->in_parts = count > 1;
	allocation->n_later_bytes = creation->n_later_bytes + creation->n_bytes_left -
	                            align_up(allocation->n_bytes, RANGE_ALIGNMENT);
}

static int fill_gaps(struct creation *creation, struct error *error)
{
	for (size_t i = creation->first; i < creation->end; i++) {
		struct creation_item *item = &creation->items[i];
		struct range range;

		if (is_wanted(creation, item) &&
		    allocator_take_gap(creation->allocation.heap, item->n_bytes, &range) &&
		    make_tensor(creation, item, range, error) < 0)
			return -1;
	}
	size_allocation(creation);
	return 0;
}

static void on_allocated(struct allocation *allocation, struct error *failure);

/* Returns 1 if the next allocation is ready to start, and 0 if all the tensors exist. */
static int prepare_allocation(struct creation *creation, struct error *error)
{
	struct allocation *allocation = &creation->allocation;

	for (; creation->first < creation->n_items; creation->first++) {
		struct creation_item *item = &creation->items[creation->first];

		if (item->tensor)
			continue;
		creation->key.size_class = item->size_class;
		if (allocator_get_heap(creation->served->allocator, creation->key,
		                       &allocation->heap, error) < 0)
			return -1;
		if (item->n_bytes > 0)
			break;
		if (make_tensor(creation, item,
		                (struct range){ &allocation->heap->null_segment, 0 }, error) < 0)
			return -1;
	}
	if (creation->first == creation->n_items)
		return 0;

	allocation->exclusive = creation->is_exclusive || creation->key.sharing == SHARING_IPC;
	allocation->zeroed = creation->is_zeroed;
	allocation->done = on_allocated;
	allocation->evicts_until_ms = creation->evicts_until_ms;
	size_allocation(creation);
	return allocation_should_scatter(allocation) && fill_gaps(creation, error) < 0 ? -1 : 1;
}

static void go_on(struct creation *creation, struct error *failure)
{
	int r = failure ? -1 : prepare_allocation(creation, &creation->job.error);

	if (r > 0) {
		allocation_start(&creation->allocation);
	} else if (r < 0 || creation->n_writes == 0) {
		finish(&creation->job, r == 0 ? NULL : failure ? failure : &creation->job.error);
	} else {
		creation->job.step = write_values;
		creation->job.finish = finish;
		worker_submit(creation->served->worker, &creation->job);
	}
}

static void on_allocated(struct allocation *allocation, struct error *failure)
{
	struct creation *creation = CONTAINER_OF(allocation, struct creation, allocation);
	int r = 0;

	for (size_t i = creation->first; !failure && r == 0 && i < creation->end; i++) {
		struct creation_item *item = &creation->items[i];

		if (is_wanted(creation, item))
			r = make_tensor(creation, item,
			                allocation_take_part(allocation, item->n_bytes),
			                &creation->job.error);
	}
	if (r < 0)
		allocator_release(allocation->range, allocation->n_bytes);
	go_on(creation, r < 0 ? &creation->job.error : failure);
}

static void on_started(struct gpu_wait *start, struct error *failure)
{
	go_on(CONTAINER_OF(start, struct creation, start), failure);
}

int creation_start(struct creation *creation, struct error *error)
{
	uint64_t n_total = 0;

	if (creation->key.sharing == SHARING_IPC && creation->n_items > 1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "with sharing ipc each tensor has a segment, and needs a request, "
		                 "of its own");
	for (size_t i = 0; i < creation->n_items; i++) {
		struct creation_item *item = &creation->items[i];

		if (layout_check_fits(&item->layout, UINT64_MAX, error) < 0)
			return -1;
		item->n_bytes = (uint64_t)layout_span(&item->layout).end;
		item->size_class = allocator_size_class(creation->served->allocator, &creation->key,
		                                        item->n_bytes);
		if (item->n_bytes > 0)
			n_total = align_up(n_total, RANGE_ALIGNMENT) + item->n_bytes;
		if (n_total > LAYOUT_MAX_BYTES)
			return error_set(
				error, ERROR_INVALID_ARGUMENT,
				"the tensors' sizes together overflow the limit of 2^60 bytes");
	}

	creation->n_bytes_left = align_up(n_total, RANGE_ALIGNMENT);
	creation->start = (struct gpu_wait){ .sharing = creation->key.sharing, .done = on_started };
	devices_await(creation->devices, creation->served->device, &creation->start);
	return 0;
}
