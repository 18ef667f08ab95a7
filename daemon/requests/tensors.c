/* Reinterpret, delete and inspect. */
#include "daemon/requests/requests.h"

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
