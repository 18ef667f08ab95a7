/* Map, unmap and park: a client's leases on segments, and what it keeps only for them. */
#include <inttypes.h>
#include <unistd.h>

#include "daemon/requests/requests.h"

int request_map(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct memory_export export;
	struct segment *segment;
	struct handle *handle;
	Tcopy__Export message;

	if (handles_find_tensor(&connection->handles, request->map->handle, &handle, error) < 0)
		return -1;
	if (!handle->grant.tensor->storage->range)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the storage of handle %" PRIu64 " has no bytes to map",
		                 handle->id);

	if (backlog_check_user(connection->backlog, error) < 0)
		return -1;

	segment = handle->grant.tensor->storage->range->segment;
	if (segment->memory.device->ops->export(&segment->memory, handle->grant.writable, &export,
	                                        error) < 0)
		return -1;
	if (lease_take(&connection->leaseholder, segment, handle->grant.writable, error) < 0) {
		if (export.fd >= 0)
			close(export.fd);
		return -1;
	}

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
		lease_return(&call->connection->leaseholder, request->unmap->segments[i]);
	call_succeed(call);
	return 0;
}

int request_park(const struct call *call, const Tcopy__Request *request, struct error *error UNUSED)
{
	for (size_t i = 0; i < request->park->n_handles; i++)
		handles_park(&call->connection->handles, request->park->handles[i]);
	call_succeed(call);
	return 0;
}
