#include "daemon/requests/requests.h"

#include <inttypes.h>

#include "daemon/requests/handlers.h"
#include "proto/arena.h"

static const struct request_type {
	request_handler *handle;
	bool may_be_one_way;
} request_types[] = {
	[TCOPY__REQUEST__KIND_HELLO] = { request_hello, false },
	[TCOPY__REQUEST__KIND_CLONE] = { request_clone, true },
	[TCOPY__REQUEST__KIND_CLAIM] = { request_claim, true },
	[TCOPY__REQUEST__KIND_WITNESS] = { request_witness, true },
	[TCOPY__REQUEST__KIND_CREATE] = { request_create, false },
	[TCOPY__REQUEST__KIND_ADOPT] = { request_adopt, false },
	[TCOPY__REQUEST__KIND_REINTERPRET] = { request_reinterpret, false },
	[TCOPY__REQUEST__KIND_COPY] = { request_copy, false },
	[TCOPY__REQUEST__KIND_RESERVE] = { request_reserve, false },
	[TCOPY__REQUEST__KIND_UNRESERVE] = { request_unreserve, true },
	[TCOPY__REQUEST__KIND_DELETE] = { request_delete, true },
	[TCOPY__REQUEST__KIND_INSPECT] = { request_inspect, false },
	[TCOPY__REQUEST__KIND_MAP] = { request_map, false },
	[TCOPY__REQUEST__KIND_UNMAP] = { request_unmap, true },
	[TCOPY__REQUEST__KIND_PARK] = { request_park, true },
	[TCOPY__REQUEST__KIND_COLLECT] = { request_collect, false },
	[TCOPY__REQUEST__KIND_PUBLISH] = { request_publish, false },
	[TCOPY__REQUEST__KIND_UNPUBLISH] = { request_unpublish, false },
	[TCOPY__REQUEST__KIND_OPEN] = { request_open, false },
	[TCOPY__REQUEST__KIND_EVICT] = { request_evict, false },
	[TCOPY__REQUEST__KIND_PREFETCH] = { request_prefetch, false },
	[TCOPY__REQUEST__KIND_READ_BUNDLE] = { request_read_bundle, false },
	[TCOPY__REQUEST__KIND_TAKE] = { request_take, true },
	[TCOPY__REQUEST__KIND_WATCH] = { request_watch, false },
	[TCOPY__REQUEST__KIND_LOCK] = { request_lock, false },
	[TCOPY__REQUEST__KIND_RELEASE] = { request_release, false },
	[TCOPY__REQUEST__KIND_LEAVE] = { request_leave, false },
	[TCOPY__REQUEST__KIND_SHARE] = { request_share, false },
	[TCOPY__REQUEST__KIND_ATTACH] = { request_attach, false },
	[TCOPY__REQUEST__KIND_CONFIRM] = { request_confirm, true },
	[TCOPY__REQUEST__KIND_REVOKE] = { request_revoke, false },
	[TCOPY__REQUEST__KIND_REVOKE_ALL] = { request_revoke_all, false },
	[TCOPY__REQUEST__KIND_JOIN] = { request_join, false },
	[TCOPY__REQUEST__KIND_MAP_CHANNEL] = { request_map_channel, false },
	[TCOPY__REQUEST__KIND_LIST_CHANNELS] = { request_list_channels, false },
	[TCOPY__REQUEST__KIND_LIST_NAMES] = { request_list_names, false },
	[TCOPY__REQUEST__KIND_LIST_CLIENTS] = { request_list_clients, false },
	[TCOPY__REQUEST__KIND_GET_STATUS] = { request_get_status, false },
	[TCOPY__REQUEST__KIND_GET_METRICS] = { request_get_metrics, false },
	[TCOPY__REQUEST__KIND_DIAGNOSE] = { request_diagnose, false },
	[TCOPY__REQUEST__KIND_STOP] = { request_stop, false },
};

_Static_assert(ARRAY_SIZE(request_types) <= COUNTERS_KINDS, "each kind is counted");

static int dispatch(struct connection *connection, const Tcopy__Request *request,
                    struct error *error)
{
	/* A kind from a newer schema decodes as none. */
	const struct request_type *type = &request_types[request->kind_case];
	struct daemon *daemon = CONTAINER_OF(connection->all, struct daemon, connections);
	struct call call = { daemon,      connection,         &connection->session,
		             request->id, request->kind_case, now_ns() };

	if (connection->version == 0 && type->handle != request_hello)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the first request must be a Hello");
	if (request->id == 0 && !type->may_be_one_way)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "only a one-way request may have the request id 0");

	if (!connection->repeats)
		counters_count_request(&daemon->counters, call.kind);
	if (!type->handle)
		error_set(error, ERROR_UNSUPPORTED,
		          "request %" PRIu64 " is of no kind that tcopyd %s knows", request->id,
		          PACKAGE_VERSION);
	if (type->handle && type->handle(&call, request, error) >= 0)
		return 0;
	/* Its client would go on as if it had worked. */
	if (request->id == 0)
		return -1;
	call_fail(&call, error);
	return 0;
}

int requests_dispatch(struct connection *connection, const struct frame *frame, struct error *error)
{
	struct arena arena = { 0 };
	const Tcopy__Request *request = arena_decode(&arena, &tcopy__request__descriptor,
	                                             frame->bytes, frame->n_bytes, error);
	int r;

	r = request ? dispatch(connection, request, error) : -1;
	arena_deinit(&arena);
	return r;
}
