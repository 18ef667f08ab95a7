/* Create, reinterpret, delete and inspect. */
#include <stdlib.h>

#include "daemon/requests/requests.h"
#include "daemon/server/server.h"

#define DEFAULT_MODE 0600

struct creation {
	struct call call;
	struct layout layout;
	struct allocation allocation;
};

void tensor_message_init(struct tensor_message *message, const struct handle *handle)
{
	struct tensor *tensor = handle->tensor;
	const struct storage *storage = tensor->storage;
	const struct heap *heap = storage->heap;

	tcopy__layout__init(&message->layout);
	message->layout.dtype = tensor->layout.dtype;
	message->layout.n_shape = tensor->layout.rank;
	message->layout.shape = tensor->dims;
	message->layout.n_strides = tensor->layout.rank;
	message->layout.strides = tensor->dims + tensor->layout.rank;
	message->layout.offset = tensor->layout.offset;

	tcopy__tensor__init(&message->tensor);
	message->tensor.handle = handle->id;
	message->tensor.writable = handle->writable;
	message->tensor.layout = &message->layout;
	message->tensor.device = wire_from_device_id(&heap->device->id);
	message->tensor.storage = storage->id;
	message->tensor.storage_bytes = storage->n_bytes;
	message->tensor.sharing = (Tcopy__Sharing)heap->key.sharing;
	message->tensor.owner = heap->key.ownership.owner;
	message->tensor.group = heap->key.ownership.group;
	message->tensor.mode = heap->key.ownership.mode;
	if (storage->range) {
		message->tensor.segment = storage->range->segment->id;
		message->tensor.segment_offset = storage->range->offset;
	}
}

/* Gives the caller a handle on @tensor, whose reference it takes. */
static int hand_over(const struct call *call, struct tensor *tensor, bool writable,
                     struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct tensor_message message;
	struct handle *handle;
	int r = handles_add_tensor(&call->connection->handles, tensor, writable, &handle, error);

	tensor_unref(tensor);
	if (r < 0)
		return r;

	tensor_message_init(&message, handle);
	WIRE_SET_REPLY(&reply, TENSOR, tensor, &message.tensor);
	call_reply(call, &reply);
	return 0;
}

static int cannot_create(const struct layout *layout, const struct device *device,
                         struct error *error)
{
	return error_prefix(error, "cannot create %s on %s", layout_text(layout).chars,
	                    device_ordinal_text(device->ordinal).chars);
}

static int finish_creation(struct creation *creation, struct error *error)
{
	struct connection *connection = creation->call.connection;
	struct allocation *allocation = &creation->allocation;
	struct tensor *tensor;

	if (!connection_is_open(connection)) {
		allocator_release(allocation->range, allocation->n_bytes);
		return 0;
	}
	if (tensor_new(&connection->server->census, allocation->heap, allocation->range,
	               &creation->layout, &tensor, error) < 0)
		return -1;
	return hand_over(&creation->call, tensor, true, error);
}

static void on_allocated(struct allocation *allocation, struct error *failure)
{
	struct creation *creation = CONTAINER_OF(allocation, struct creation, allocation);
	struct error error;

	if (!failure && finish_creation(creation, &error) < 0)
		failure = &error;
	if (failure) {
		cannot_create(&creation->layout, allocation->heap->device, failure);
		call_fail(&creation->call, failure);
	}
	connection_release(creation->call.connection);
	free(creation);
}

static int prepare_creation(struct creation *creation, const Tcopy__Create *create,
                            struct error *error)
{
	const struct connection *connection = creation->call.connection;
	struct ownership ownership = { connection->peer.uid, connection->peer.gid,
		                       create->mode ? create->mode : DEFAULT_MODE };
	struct allocation *allocation = &creation->allocation;
	struct device_name name = { .ordinal = -1 };
	struct served_device *served;
	enum sharing sharing;

	if (wire_to_layout(create->layout, &creation->layout, error) < 0 ||
	    layout_check_fits(&creation->layout, UINT64_MAX, error) < 0 ||
	    wire_to_sharing(create->sharing, &sharing, error) < 0 ||
	    wire_to_device_id(create->device, &name.id, error) < 0 ||
	    devices_find(&connection->server->devices, &name, &served, error) < 0)
		return -1;
	if (ownership.mode > 0777)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the mode 0%o is past 0777: is it written in octal?",
		                 ownership.mode);
	if (served_check_sharing(served, sharing, error) < 0 ||
	    allocator_get_heap(served->allocator, &ownership, sharing, &allocation->heap, error) <
	            0)
		return cannot_create(&creation->layout, served->device, error);

	allocation->n_bytes = (uint64_t)layout_span(&creation->layout).end;
	allocation->exclusive = sharing == SHARING_IPC;
	allocation->zeroed = !create->uninitialised;
	allocation->done = on_allocated;
	return 0;
}

int request_create(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct creation *creation = calloc(1, sizeof(*creation));

	if (!creation)
		return error_no_memory(error);

	creation->call = *call;
	if (prepare_creation(creation, request->create, error) < 0) {
		free(creation);
		return -1;
	}
	connection_hold(call->connection);
	allocation_start(&creation->allocation);
	return 0;
}

int request_reinterpret(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Reinterpret *reinterpret = request->reinterpret;
	struct layout layout;
	struct handle *base;
	struct tensor *view;

	if (handles_find_tensor(&call->connection->handles, reinterpret->handle, &base, error) <
	            0 ||
	    wire_to_layout(reinterpret->layout, &layout, error) < 0 ||
	    tensor_new_view(base->tensor, &layout, &view, error) < 0)
		return -1;
	return hand_over(call, view, base->writable, error);
}

int request_delete(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct handles *handles = &call->connection->handles;
	const Tcopy__Delete *delete = request->delete_;
	struct handle *handle;

	for (size_t i = 0; i < delete->n_handles && call->id != 0; i++)
		if (handles_find(handles, delete->handles[i], &handle, error) < 0)
			return -1;

	for (size_t i = 0; i < delete->n_handles; i++)
		handles_delete(handles, delete->handles[i]);
	call_succeed(call);
	return 0;
}

int request_inspect(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	Tcopy__Inspection inspection = TCOPY__INSPECTION__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	const struct storage *storage;
	struct handle *handle;

	if (handles_find_tensor(&call->connection->handles, request->inspect->handle, &handle,
	                        error) < 0)
		return -1;

	storage = handle->tensor->storage;
	inspection.refcount = storage->n_refs;
	if (storage->range)
		inspection.ipc_handle =
			wire_from_export(&storage->range->segment->memory.shared).ipc_handle;
	WIRE_SET_REPLY(&reply, INSPECTION, inspection, &inspection);
	call_reply(call, &reply);
	return 0;
}
