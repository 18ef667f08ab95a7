/* Map, unmap and park: a client's leases on segments, and what it keeps only for them. */
#include <inttypes.h>

#include "daemon/requests/handlers.h"

int request_map(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct memory_export export;
	struct segment *segment;
	struct handle *handle;
	Tcopy__Export message;

	if (handles_find_tensor(&call->session->handles, request->map->handle, &handle, error) < 0)
		return -1;
	segment = handle_tensor(handle)->storage->range.segment;
	if (segment->id == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the storage of handle %" PRIu64 " has no bytes to map",
		                 handle->id);
	if (backlog_check_user(call->connection->backlog, error) < 0 ||
	    leaseholder_export(&call->session->leaseholder, segment, handle->grant.writable,
	                       &export, error) < 0)
		return -1;

	message = wire_from_export(&export);
	message.segment = segment->id;
	if (segment->loan && segment->loan->lender_mark == request->map->process)
		message.own_address = segment->loan->lender_address;
	WIRE_SET_REPLY(&reply, EXPORTED, exported, &message);
	call_reply_with_fd(call, &reply, export.fd);
	return 0;
}

int request_unmap(const struct call *call, const Tcopy__Request *request,
                  struct error *error UNUSED)
{
	for (size_t i = 0; i < request->unmap->n_segments; i++)
		leaseholder_return(&call->session->leaseholder, request->unmap->segments[i]);
	call_succeed(call);
	return 0;
}

int request_park(const struct call *call, const Tcopy__Request *request, struct error *error UNUSED)
{
	for (size_t i = 0; i < request->park->n_handles; i++)
		handles_park(&call->session->handles, request->park->handles[i]);
	call_succeed(call);
	return 0;
}
