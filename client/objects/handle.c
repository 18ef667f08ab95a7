#include "client/objects/handle.h"

#include <inttypes.h>
#include <stdlib.h>

static void report_if_only_parked(tcopy_client *client, const struct handle *handle)
{
	if (handle->parked && handle->n_refs == 1) {
		link_queue_park(&client->link, handle->id);
		janitor_wake(&client->janitor);
	}
}

static void unref_locked(tcopy_client *client, struct handle *handle)
{
	if (--handle->n_refs > 0) {
		report_if_only_parked(client, handle);
		return;
	}

	link_queue_delete(&client->link, handle->id);
	janitor_wake(&client->janitor);
	free(handle);
}

/* @handle is NULL if it could not be made, and then @error says why. */
static int add(tcopy_client *client, uint64_t id, struct handle *handle, struct error *error)
{
	int r = -1;

	pthread_mutex_lock(&client->lock);
	if (handle) {
		handle->id = id;
		handle->n_refs = 1;
		r = table_add(&client->handles, &handle->link, &handle->id, sizeof(id), error);
	}
	if (r < 0) {
		link_queue_delete(&client->link, id);
		janitor_wake(&client->janitor);
		free(handle);
	}
	pthread_mutex_unlock(&client->lock);
	return r;
}

struct handle *handle_new(const struct handle *fields, const struct layout *layout,
                          struct error *error)
{
	struct handle *handle = malloc(sizeof(*handle) + 2 * layout->rank * sizeof(int64_t));

	if (!handle) {
		error_no_memory(error);
		return NULL;
	}
	*handle = *fields;
	handle->n_refs = 1;
	handle->layout = layout_pack(layout, handle->dims);
	return handle;
}

int handle_read_fields(const Tcopy__Tensor *message, struct handle *fields, struct error *error)
{
	*fields = (struct handle){
		.writable = message->writable,
		.pinned = message->pinned,
		.borrowed = message->borrowed,
		.dormant = message->dormant,
		.storage = message->storage,
		.storage_bytes = message->storage_bytes,
		.segment = message->segment,
		.segment_offset = message->segment_offset,
		.owner = message->owner,
		.group = message->group,
		.mode = message->mode,
	};
	if (wire_to_device_id(message->device, &fields->device, error) < 0)
		return -1;
	return wire_to_sharing(message->sharing, &fields->sharing, error);
}

static struct handle *handle_from_wire(const Tcopy__Tensor *message, struct error *error)
{
	struct handle fields;
	struct layout layout;

	if (wire_to_layout(message->layout, &layout, error) < 0 ||
	    handle_read_fields(message, &fields, error) < 0)
		return NULL;

	return handle_new(&fields, &layout, error);
}

int handle_add(tcopy_client *client, uint64_t id, struct handle *handle, tcopy_tensor *tensor,
               struct error *error)
{
	if (add(client, id, handle, error) < 0)
		return -1;

	tensor->id = id;
	return 0;
}

int handle_add_tensor(tcopy_client *client, const Tcopy__Tensor *message, tcopy_tensor *tensor,
                      struct error *error)
{
	return handle_add(client, message->handle, handle_from_wire(message, error), tensor, error);
}

int handle_add_bundle(tcopy_client *client, uint64_t id, struct error *error)
{
	struct handle *handle = calloc(1, sizeof(*handle));

	if (handle)
		handle->is_bundle = true;
	else
		error_no_memory(error);
	return add(client, id, handle, error); // NOLINT(clang-analyzer-unix.Malloc): a table has it
}

int handle_new_hidden(tcopy_client *client, const Tcopy__Tensor *message, struct handle **handlep,
                      struct error *error)
{
	struct handle *handle = handle_from_wire(message, error);

	if (!handle)
		return add(client, message->handle, NULL, error);

	handle->id = message->handle;
	handle->n_refs = 1;
	*handlep = handle;
	return 0;
}

int handle_inspect(tcopy_client *client, const struct handle *handle, struct exchange *exchange,
                   struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Inspect message = TCOPY__INSPECT__INIT;

	message.handle = handle->id;
	WIRE_SET_REQUEST(&request, INSPECT, inspect, &message);
	return link_call(&client->link, &request, TCOPY__REPLY__KIND_INSPECTION, exchange, error);
}

int handle_check_lender(tcopy_client *client, const struct handle *handle, struct error *error)
{
	struct exchange exchange = { 0 };
	int r;

	if (!handle || !handle->borrowed)
		return 0;

	r = handle_inspect(client, handle, &exchange, error);
	exchange_deinit(&client->link, &exchange);
	return r;
}

static int unknown(uint64_t id, struct error *error)
{
	return error_set(error, ERROR_NOT_FOUND,
	                 "unknown tensor %" PRIu64
	                 ": it was deleted, its bundle was closed, or it belongs to "
	                 "another client",
	                 id);
}

struct handle *handle_find_locked(tcopy_client *client, tcopy_tensor tensor)
{
	struct handle *handle = table_find(&client->handles, &tensor.id, sizeof(tensor.id));

	return handle && !handle->is_bundle ? handle : NULL;
}

int handle_get(tcopy_client *client, tcopy_tensor tensor, struct handle **handlep,
               struct error *error)
{
	struct handle *handle;

	if (!client)
		return error_set(error, ERROR_INVALID_ARGUMENT, "client is NULL");

	pthread_mutex_lock(&client->lock);
	handle = handle_find_locked(client, tensor);
	if (handle)
		handle->n_refs++;
	pthread_mutex_unlock(&client->lock);

	if (!handle)
		return unknown(tensor.id, error);
	*handlep = handle;
	return 0;
}

void handle_put(tcopy_client *client, struct handle *handle)
{
	if (!handle)
		return;

	pthread_mutex_lock(&client->lock);
	unref_locked(client, handle);
	pthread_mutex_unlock(&client->lock);
}

void handle_set_parked(tcopy_client *client, struct handle *handle, tcopy_mapping *parked)
{
	pthread_mutex_lock(&client->lock);
	handle->parked = parked;
	report_if_only_parked(client, handle);
	pthread_mutex_unlock(&client->lock);
}

int handle_delete(tcopy_client *client, uint64_t id, struct error *error)
{
	struct handle *handle;
	bool found;

	pthread_mutex_lock(&client->lock);
	handle = table_find(&client->handles, &id, sizeof(id));
	found = handle != NULL;
	if (found && handle->n_retains > 0) {
		handle->n_retains--;
	} else if (found) {
		table_remove(&client->handles, &handle->link);
		unref_locked(client, handle);
	}
	pthread_mutex_unlock(&client->lock);
	return found ? 0 : unknown(id, error);
}

int handle_retain(tcopy_client *client, tcopy_tensor tensor, struct error *error)
{
	struct handle *handle;

	if (handle_get(client, tensor, &handle, error) < 0)
		return -1;

	pthread_mutex_lock(&client->lock);
	handle->n_retains++;
	unref_locked(client, handle);
	pthread_mutex_unlock(&client->lock);
	return 0;
}

void handles_delete_all(tcopy_client *client)
{
	struct handle *handle;

	pthread_mutex_lock(&client->lock);
	while ((handle = table_first(&client->handles))) {
		table_remove(&client->handles, &handle->link);
		unref_locked(client, handle);
	}
	pthread_mutex_unlock(&client->lock);
}

void handle_get_layout(const struct handle *handle, struct layout *layout)
{
	layout_unpack(&handle->layout, handle->dims, layout);
}

uint64_t handle_byte_offset(const struct handle *handle)
{
	return handle->segment_offset +
	       (uint64_t)(handle->layout.offset * dtype_size(handle->layout.dtype));
}
