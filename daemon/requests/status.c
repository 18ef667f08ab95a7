/* What the daemon says about itself. */
#include <stdio.h>
#include <unistd.h>

#include "daemon/work/id.h"
#include "daemon/requests/requests.h"
#include "daemon/service/server.h"

int request_hello(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const struct devices *devices = &call->connection->server->devices;
	const Tcopy__Hello *hello = request->hello;
	char *command = call->connection->command;
	Tcopy__Welcome welcome = TCOPY__WELCOME__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	ProtobufCBinaryData gpus[CUDA_MAX_DEVICES];

	if (hello->version == 0)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "the client speaks protocol version 0, and the daemon 1 to %d",
		                 PROTOCOL_VERSION);

	welcome.version = MIN(hello->version, PROTOCOL_VERSION);
	welcome.first_handle = id_first();
	welcome.gpus = gpus;
	for (size_t i = 1; i < devices->count; i++)
		gpus[welcome.n_gpus++] = wire_from_device_id(&devices->list[i].device->id);
	if (welcome.n_gpus == 0)
		welcome.no_gpu_reason = wire_from_string(devices->no_gpu.message);

	snprintf(command, COMMAND_SIZE, "%.*s", (int)MIN(hello->command.len, COMMAND_SIZE),
	         wire_chars(hello->command));
	command[text_valid_length(command, strlen(command))] = '\0';
	call->connection->greeted = true;
	WIRE_SET_REPLY(&reply, WELCOME, welcome, &welcome);
	call_reply(call, &reply);
	return 0;
}

static void describe_device(Tcopy__Status__Device *row, const struct allocator *allocator)
{
	tcopy__status__device__init(row);
	row->uuid = wire_from_device_id(&allocator->device->id);
	row->model = wire_from_string(allocator->device->model);
	row->sharing = (Tcopy__Sharing)allocator->sharing;
	row->bytes_used = allocator->bytes_used;
	row->bytes_reserved = allocator->segments.bytes_reserved;
	row->bytes_limit = allocator->segments.bytes_limit;
	row->bytes_total = allocator->device->n_bytes;
	row->segments = allocator->segments.count;
}

int request_get_status(const struct call *call, const Tcopy__Request *request UNUSED,
                       struct error *error UNUSED)
{
	const struct server *server = call->connection->server;
	Tcopy__Status__Device *pointers[ARRAY_SIZE(server->devices.list)];
	Tcopy__Status__Device rows[ARRAY_SIZE(server->devices.list)];
	Tcopy__Status status = TCOPY__STATUS__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	status.pid = (uint32_t)getpid();
	status.version = wire_from_string(PACKAGE_VERSION);
	status.clients = server->n_open_connections;
	status.requests = server->metrics.n_requests;
	status.errors = server->metrics.n_errors;
	status.survives_restart = server->recovery.is_on;
	status.names = table_count(&server->names.table);
	status.tensors = server->census.n_tensors;
	status.storages = server->census.n_storages;
	status.devices = pointers;
	status.n_devices = server->devices.count;
	for (size_t i = 0; i < status.n_devices; i++) {
		describe_device(&rows[i], server->devices.list[i].allocator);
		pointers[i] = &rows[i];
	}

	WIRE_SET_REPLY(&reply, STATUS, status, &status);
	call_reply(call, &reply);
	return 0;
}
