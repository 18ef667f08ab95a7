/*
 * Create: tensors are allocated together, as one range that is then split, and all or none exist.
 * Small ones that find no such range go into the slabs' gaps first.
 */
#include <stdlib.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"

struct item {
	struct layout layout;
	uint64_t n_bytes;
	struct small_write values; /* none if it has no bytes */
	struct tensor *tensor;
};

struct creation {
	struct call call;
	struct served_device *served;
	struct heap_key key;
	struct gpu_wait start;
	struct allocation allocation;
	struct job job;
	char *values;
	struct small_write *writes;
	size_t n_writes;
	size_t n_items;
	struct item items[];
};

static void creation_free(struct creation *creation)
{
	for (size_t i = 0; i < creation->n_items; i++)
		tensor_unref(creation->items[i].tensor);
	free(creation->values);
	free(creation->writes);
	free(creation);
}

static void explain_failure(const struct creation *creation, struct error *error)
{
	const struct device *device = creation->served->device;
	struct text what = layout_text(&creation->items[0].layout);

	if (creation->n_items > 1)
		text_append(&what, " and %zu more", creation->n_items - 1);
	error_prefix(error, "cannot create %s on %s", what.chars,
	             device_ordinal_text(device->ordinal).chars);
	shortage_name_holders(creation->call.connection->server, device, error);
}

static int reply_with_handles(const struct creation *creation, struct error *error)
{
	struct handles *handles = &creation->call.connection->handles;
	struct tensor_message *messages = calloc(creation->n_items, sizeof(*messages));
	Tcopy__Tensors tensors = TCOPY__TENSORS__INIT;
	Tcopy__Tensor *pointers[WIRE_BATCH_ENTRIES];
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	int r = messages ? 0 : error_no_memory(error);

	tensors.tensors = pointers;
	for (size_t i = 0; r == 0 && i < creation->n_items; i++) {
		struct grant grant = { .tensor = creation->items[i].tensor, .writable = true };
		struct handle *handle;

		r = handles_add(handles, &grant, &handle, error);
		if (r == 0) {
			tensor_message_init(&messages[i], handle);
			pointers[tensors.n_tensors++] = &messages[i].tensor;
		}
	}

	WIRE_SET_REPLY(&reply, TENSORS, tensors, &tensors);
	if (r == 0)
		call_reply(&creation->call, &reply);
	for (size_t i = 0; r < 0 && i < tensors.n_tensors; i++)
		handles_delete(handles, pointers[i]->handle);
	free(messages);
	return r;
}

static void finish(struct job *job, struct error *failure)
{
	struct creation *creation = CONTAINER_OF(job, struct creation, job);
	struct connection *connection = creation->call.connection;

	if (!failure && connection_is_open(connection) &&
	    reply_with_handles(creation, &job->error) < 0)
		failure = &job->error;
	if (failure) {
		explain_failure(creation, failure);
		call_fail(&creation->call, failure);
	}
	creation_free(creation);
	connection_release(connection);
}

/* Takes @range. */
static int make_tensor(struct creation *creation, struct item *item, struct range *range,
                       struct error *error)
{
	if (tensor_new(&creation->call.connection->server->census, creation->allocation.heap, range,
	               &item->layout, &item->tensor, error) < 0)
		return -1;
	if (range && item->values.n_bytes > 0) {
		item->values.address = range_address(range);
		creation->writes[creation->n_writes++] = item->values;
	}
	return 0;
}

/* It leaves the allocation with the size of those that found no gap. */
static int fill_gaps(struct creation *creation, struct error *error)
{
	struct allocation *allocation = &creation->allocation;

	allocation->n_bytes = 0;
	for (size_t i = 0; i < creation->n_items; i++) {
		struct item *item = &creation->items[i];
		struct range *range;

		if (item->n_bytes == 0)
			continue;
		if (allocator_take_gap(allocation->heap, item->n_bytes, &range, error) < 0 ||
		    (range && make_tensor(creation, item, range, error) < 0))
			return -1;
		if (!range)
			allocation->n_bytes = align_up(allocation->n_bytes, RANGE_ALIGNMENT) +
			                      item->n_bytes;
	}
	return 0;
}

static int make_tensors(struct creation *creation, struct error *error)
{
	struct allocation *allocation = &creation->allocation;
	int r = 0;

	for (size_t i = 0; r == 0 && i < creation->n_items; i++) {
		struct item *item = &creation->items[i];
		struct range *range = NULL;

		if (item->tensor)
			continue;
		if (item->n_bytes > 0)
			r = allocation_take_part(allocation, item->n_bytes, &range, error);
		if (r == 0)
			r = make_tensor(creation, item, range, error);
	}
	allocator_release(allocation->range, allocation->n_bytes);
	return r;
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

static void on_allocated(struct allocation *allocation, struct error *failure)
{
	struct creation *creation = CONTAINER_OF(allocation, struct creation, allocation);

	if (!failure && make_tensors(creation, &creation->job.error) < 0)
		failure = &creation->job.error;
	if (failure || creation->n_writes == 0) {
		finish(&creation->job, failure);
		return;
	}
	creation->job.step = write_values;
	creation->job.finish = finish;
	worker_submit(allocation->heap->segments->worker, &creation->job);
}

static int read_layouts(struct creation *creation, const Tcopy__Create *create, struct error *error)
{
	uint64_t *total = &creation->allocation.n_bytes;

	for (size_t i = 0; i < creation->n_items; i++) {
		struct item *item = &creation->items[i];

		if (wire_to_layout(create->items[i]->layout, &item->layout, error) < 0 ||
		    layout_check_fits(&item->layout, UINT64_MAX, error) < 0)
			return -1;
		item->n_bytes = (uint64_t)layout_span(&item->layout).end;
		if (item->n_bytes > 0)
			*total = align_up(*total, RANGE_ALIGNMENT) + item->n_bytes;
		if (*total > LAYOUT_MAX_BYTES)
			return error_set(
				error, ERROR_INVALID_ARGUMENT,
				"the tensors' sizes together overflow the limit of 2^60 bytes");
	}
	return 0;
}

/* The request's memory is gone by the time they are written. */
static int keep_values(struct creation *creation, const Tcopy__Create *create,
                       const struct device *device, struct error *error)
{
	size_t n_kept = 0;

	for (size_t i = 0; i < creation->n_items; i++) {
		ProtobufCBinaryData values = create->items[i]->values;
		struct item *item = &creation->items[i];
		size_t n_bytes = align_up(values.len, 4);

		if (values.len == 0)
			continue;
		if (device_is_host(device) || values.len != item->n_bytes ||
		    n_bytes > SMALL_WRITE_MAX_BYTES || n_kept + n_bytes > WIRE_INLINE_BYTES)
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "%zu bytes of values for %s: they must fill a GPU tensor "
			                 "of at most "
			                 "%d bytes, and total at most %d",
			                 values.len, layout_text(&item->layout).chars,
			                 SMALL_WRITE_MAX_BYTES, WIRE_INLINE_BYTES);
		if (n_kept == 0) {
			creation->values = calloc(creation->n_items, SMALL_WRITE_MAX_BYTES);
			creation->writes = calloc(creation->n_items, sizeof(*creation->writes));
			if (!creation->values || !creation->writes)
				return error_no_memory(error);
		}
		item->values.bytes = memcpy(creation->values + n_kept, values.data, values.len);
		item->values.n_bytes = (uint32_t)n_bytes;
		n_kept += n_bytes;
	}
	return 0;
}

static void on_started(struct gpu_wait *start, struct error *failure)
{
	struct creation *creation = CONTAINER_OF(start, struct creation, start);
	struct allocation *allocation = &creation->allocation;
	struct error *error = &creation->job.error;

	if (failure ||
	    allocator_get_heap(creation->served->allocator, creation->key, &allocation->heap,
	                       error) < 0 ||
	    (allocation_should_scatter(allocation) && fill_gaps(creation, error) < 0))
		finish(&creation->job, failure ? failure : error);
	else
		allocation_start(allocation);
}

static int prepare(struct creation *creation, const Tcopy__Create *create, struct error *error)
{
	struct allocation *allocation = &creation->allocation;
	struct heap_key *key = &creation->key;

	key->pinned = create->pinned;
	if (read_layouts(creation, create, error) < 0 ||
	    wire_to_sharing(create->sharing, &key->sharing, error) < 0 ||
	    call_place(&creation->call, create->device, create->mode, &creation->served,
	               &key->ownership, error) < 0 ||
	    keep_values(creation, create, creation->served->device, error) < 0)
		return -1;
	if (key->sharing == SHARING_IPC && creation->n_items > 1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "with sharing ipc each tensor has a segment, and needs a request, "
		                 "of its own");

	creation->start = (struct gpu_wait){ .sharing = key->sharing, .done = on_started };
	allocation->exclusive = key->sharing == SHARING_IPC;
	allocation->in_parts = creation->n_items > 1;
	allocation->zeroed = !create->uninitialised;
	allocation->done = on_allocated;
	return 0;
}

int request_create(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	size_t n_items = request->create->n_items;
	struct creation *creation;

	if (n_items == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a create needs at least one layout");
	if (wire_check_batch(n_items, error) < 0)
		return -1;
	creation = calloc(1, sizeof(*creation) + n_items * sizeof(struct item));
	if (!creation)
		return error_no_memory(error);

	creation->call = *call;
	creation->n_items = n_items;
	if (prepare(creation, request->create, error) < 0) {
		creation_free(creation);
		return -1;
	}
	connection_hold(call->connection);
	devices_await(&call->connection->server->devices, creation->served->device,
	              &creation->start);
	return 0;
}
