/* What handlers share: the replies to a call, and where its new memory goes. */
#include "daemon/requests/requests.h"
#include "daemon/service/server.h"
#include "src/base/log.h"

#define DEFAULT_MODE 0600

void call_reply_with_fd(const struct call *call, Tcopy__Reply *reply, int fd)
{
	if (call->start_ns != 0)
		metrics_count_reply(&call->connection->server->metrics, call->kind,
		                    now_ns() - call->start_ns);
	reply->id = call->id;
	connection_send(call->connection, reply, fd);
}

void call_reply(const struct call *call, Tcopy__Reply *reply)
{
	call_reply_with_fd(call, reply, FRAME_NO_FD);
}

void call_succeed(const struct call *call)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	if (call->id != 0)
		call_reply(call, &reply);
}

void call_fail(const struct call *call, const struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	Tcopy__Error message = wire_from_error(error);

	/* Access and limits are an operator's business. The rest are a program's. */
	log_write(error->code == ERROR_PERMISSION_DENIED || error->code == ERROR_OUT_OF_MEMORY ||
	                          error->code == ERROR_LIMIT
	                  ? LOG_LEVEL_INFO
	                  : LOG_LEVEL_DEBUG,
	          "refused pid %d (uid %u): %s", call->connection->peer.pid,
	          call->connection->peer.uid, error->message);
	metrics_count_error(&call->connection->server->metrics, call->kind, error->code);
	WIRE_SET_REPLY(&reply, ERROR, error, &message);
	call_reply(call, &reply);
}

void call_reply_with_version(const struct call *call, uint64_t version)
{
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	message.version = version;
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply(call, &reply);
}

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
		message->tensor.dormant = storage->range->segment->is_dormant;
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
