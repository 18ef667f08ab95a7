#include "daemon/requests/replies.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

/* A handle as the protocol describes it. It borrows from the tensor, and must not be moved. */
struct tensor_message {
	Tcopy__Tensor tensor;
	Tcopy__Layout layout;
};

void call_reply_with_version(const struct call *call, uint64_t version)
{
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	message.version = version;
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply(call, &reply);
}

static void tensor_message_init(struct tensor_message *message, const struct handle *handle)
{
	struct tensor *tensor = handle_tensor(handle);
	const struct storage *storage = tensor->storage;
	const struct heap *heap = storage_heap(storage);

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
	message->tensor.segment = storage->range.segment->id;
	message->tensor.dormant = storage->range.segment->is_dormant;
	message->tensor.segment_offset = storage->range.offset;
}

int call_reply_with_tensor(const struct call *call, const struct grant *grant, struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct tensor_message message;
	struct handle *handle;

	if (!session_is_open(call->session))
		return error_set(error, ERROR_DISCONNECTED, "the client is gone");
	if (handles_add(&call->session->handles, grant, &handle, error) < 0)
		return -1;

	tensor_message_init(&message, handle);
	WIRE_SET_REPLY(&reply, TENSOR, tensor, &message.tensor);
	call_reply(call, &reply);
	return 0;
}

int call_reply_with_tensors(const struct call *call, struct handle *const *handles, size_t count,
                            struct error *error)
{
	struct tensor_message *messages = reallocarray(NULL, count + 1, sizeof(*messages));
	Tcopy__Tensors tensors = TCOPY__TENSORS__INIT;
	Tcopy__Tensor *pointers[WIRE_BATCH_ENTRIES];
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	if (!messages) {
		while (count > 0)
			handles_delete(&call->session->handles, handles[--count]->id);
		return error_no_memory(error);
	}

	for (size_t i = 0; i < count; i++) {
		tensor_message_init(&messages[i], handles[i]);
		pointers[i] = &messages[i].tensor;
	}
	tensors.tensors = pointers;
	tensors.n_tensors = count;
	WIRE_SET_REPLY(&reply, TENSORS, tensors, &tensors);
	call_reply(call, &reply);
	free(messages);
	return 0;
}

void call_reply_briefly(const struct call *call, struct handle *const *handles, size_t count)
{
	uint64_t rest[WIRE_BATCH_ENTRIES][WIRE_REST_END];
	Tcopy__Tensors tensors = TCOPY__TENSORS__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct tensor_message first;

	tensor_message_init(&first, handles[0]);
	for (size_t i = 1; i < count; i++) {
		const struct storage *storage = handle_tensor(handles[i])->storage;
		uint64_t *numbers = rest[i - 1];

		numbers[WIRE_REST_HANDLE] = handles[i]->id;
		numbers[WIRE_REST_STORAGE] = storage->id;
		numbers[WIRE_REST_STORAGE_BYTES] = storage->n_bytes;
		numbers[WIRE_REST_SEGMENT] = storage->range.segment->id;
		numbers[WIRE_REST_SEGMENT_OFFSET] = storage->range.offset;
	}
	tensors.tensors = &(Tcopy__Tensor *){ &first.tensor };
	tensors.n_tensors = 1;
	tensors.rest = (uint64_t *)rest;
	tensors.n_rest = (count - 1) * WIRE_REST_END;
	WIRE_SET_REPLY(&reply, TENSORS, tensors, &tensors);
	call_reply(call, &reply);
}

int call_check_reads_manifests(const struct call *call, struct error *error)
{
	if (call->connection->version >= 2)
		return 0;
	return error_set(error, ERROR_UNSUPPORTED,
	                 "tcopyd %s gives out bundles only by protocol version 2: upgrade this "
	                 "program's tcopy library, and start the program again",
	                 PACKAGE_VERSION);
}

int call_describe_bundle(const struct call *call, struct handle *handle, struct error *error)
{
	const struct version *version = handle->grant.version;
	const struct bundle *bundle = handle_bundle(handle);
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	int fd = FRAME_NO_FD;

	if (handles_prepay(&call->session->handles, handle, error) < 0)
		return -1;
	if (bundle->manifest_fd < 0)
		message.manifest = (ProtobufCBinaryData){ bundle->manifest.n_bytes,
			                                  (uint8_t *)bundle->manifest.bytes };
	else if (backlog_check_user(call->connection->backlog, error) < 0)
		return -1;
	else if ((fd = fcntl(bundle->manifest_fd, F_DUPFD_CLOEXEC, 0)) < 0)
		return error_errno(error, errno, "the daemon cannot pass a manifest on");

	message.handle = handle->id;
	message.writable = handle->grant.writable;
	message.borrowed = bundle->placement.has_borrowed;
	message.dormant = bundle_has_dormant(bundle);
	if (version) {
		message.name = wire_from_string(version->name);
		message.version = version->number;
		message.edition = version->id;
		message.owner = version->owner;
		message.own = version->owner == call->session->peer.uid;
	}
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply_with_fd(call, &reply, fd);
	return 0;
}

int call_reply_with_bundle(const struct call *call, const struct grant *grant, struct error *error)
{
	struct handles *handles = &call->session->handles;
	struct handle *handle;

	if (call_check_reads_manifests(call, error) < 0 ||
	    handles_add(handles, grant, &handle, error) < 0)
		return -1;
	if (call_describe_bundle(call, handle, error) < 0) {
		handles_delete(handles, handle->id);
		return -1;
	}
	return 0;
}
