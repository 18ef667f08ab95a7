/* Reinterpret, delete and inspect. */
#include "daemon/requests/handlers.h"

int request_reinterpret(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Reinterpret *reinterpret = request->reinterpret;
	struct layout layout;
	struct handle *base;
	struct tensor *view;
	int r;

	if (handles_find_tensor(&call->session->handles, reinterpret->handle, &base, error) < 0 ||
	    wire_to_layout(reinterpret->layout, &layout, error) < 0)
		return -1;

	if (tensor_new_view(handle_tensor(base), &layout, &view, error) < 0)
		return -1;
	r = call_reply_with_tensor(
		call, &(struct grant){ &view->object, base->grant.version, base->grant.writable },
		error);
	tensor_unref(view);
	return r;
}

int request_delete(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct handles *handles = &call->session->handles;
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

	if (handles_find_tensor(&call->session->handles, request->inspect->handle, &handle, error) <
	    0)
		return -1;

	storage = handle_tensor(handle)->storage;
	inspection.refcount = storage->n_refs;
	if (storage->n_bytes > 0)
		inspection.ipc_handle =
			wire_from_export(&storage->range.segment->memory.shared).ipc_handle;
	WIRE_SET_REPLY(&reply, INSPECTION, inspection, &inspection);
	call_reply(call, &reply);
	return 0;
}
