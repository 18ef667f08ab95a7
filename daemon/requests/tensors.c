/* Reinterpret, delete and inspect, and what all requests that make tensors share. */
#include "daemon/requests/requests.h"
#include "daemon/server/server.h"

#define DEFAULT_MODE 0600

void tensor_message_init(struct tensor_message *message, const struct handle *handle)
{
	struct tensor *tensor = handle->grant.tensor;
	const struct storage *storage = tensor->storage;
	const struct heap *heap = storage->heap;

	message->layout = wire_from_packed_layout(&tensor->layout, tensor->dims);
	tcopy__tensor__init(&message->tensor);
	message->tensor.handle = handle->id;
	message->tensor.writable = handle->grant.writable;
	message->tensor.layout = &message->layout;
	message->tensor.device = wire_from_device_id(&heap->device->id);
	message->tensor.storage = storage->id;
	message->tensor.storage_bytes = storage->n_bytes;
	message->tensor.sharing = (Tcopy__Sharing)heap->key.sharing;
	message->tensor.owner = heap->key.ownership.owner;
	message->tensor.group = heap->key.ownership.group;
	message->tensor.mode = heap->key.ownership.mode;
	message->tensor.pinned = heap->key.pinned != 0;
	message->tensor.borrowed = heap->key.borrowed != 0;
	if (storage->range) {
		message->tensor.segment = storage->range->segment->id;
		message->tensor.segment_offset = range_start(storage->range);
	}
}

int call_reply_with_tensor(const struct call *call, const struct grant *grant, struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct tensor_message message;
	struct handle *handle;

	if (!connection_is_open(call->connection))
		return error_set(error, ERROR_DISCONNECTED, "the client is gone");
	if (handles_add(&call->connection->handles, grant, &handle, error) < 0)
		return -1;

	tensor_message_init(&message, handle);
	WIRE_SET_REPLY(&reply, TENSOR, tensor, &message.tensor);
	call_reply(call, &reply);
	return 0;
}

int call_place(const struct call *call, ProtobufCBinaryData device, uint32_t mode,
               struct served_device **servedp, struct ownership *ownership, struct error *error)
{
	const struct credentials *peer = &call->connection->peer;
	struct device_name name = { .ordinal = -1 };

	if (mode > 0777)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the mode 0%o is past 0777: is it written in octal?", mode);
	if (wire_to_device_id(device, &name.id, error) < 0)
		return -1;

	*ownership = (struct ownership){ peer->uid, peer->gid, mode ? mode : DEFAULT_MODE };
	return devices_find(&call->connection->server->devices, &name, servedp, error);
}

int request_reinterpret(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Reinterpret *reinterpret = request->reinterpret;
	struct layout layout;
	struct handle *base;
	struct grant view;
	int r;

	if (handles_find_tensor(&call->connection->handles, reinterpret->handle, &base, error) <
	            0 ||
	    wire_to_layout(reinterpret->layout, &layout, error) < 0)
		return -1;

	view = base->grant;
	if (tensor_new_view(base->grant.tensor, &layout, &view.tensor, error) < 0)
		return -1;
	r = call_reply_with_tensor(call, &view, error);
	tensor_unref(view.tensor);
	return r;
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

	storage = handle->grant.tensor->storage;
	inspection.refcount = storage->n_refs;
	if (storage->range)
		inspection.ipc_handle =
			wire_from_export(&storage->range->segment->memory.shared).ipc_handle;
	WIRE_SET_REPLY(&reply, INSPECTION, inspection, &inspection);
	call_reply(call, &reply);
	return 0;
}
