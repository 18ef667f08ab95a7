/* What the daemon says about itself, and stop. */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "daemon/requests/handlers.h"

/* The memory of a Welcome's lists. */
struct backend_rows {
	Tcopy__Welcome__Backend *pointers[MAX_BACKENDS];
	Tcopy__Welcome__Backend rows[MAX_BACKENDS];
	ProtobufCBinaryData gpus[MAX_GPUS];
};

static void describe_backends(Tcopy__Welcome *welcome, struct backend_rows *memory,
                              const struct devices *devices)
{
	size_t n_listed = 0;

	for (size_t i = 1; i < devices->count; i++)
		memory->gpus[i - 1] = wire_from_device_id(&devices->list[i].device->id);

	welcome->backends = memory->pointers;
	FOR_EACH_GPU_BACKEND(backend) {
		Tcopy__Welcome__Backend *row = &memory->rows[welcome->n_backends];

		tcopy__welcome__backend__init(row);
		row->name = wire_from_string(backend->name);
		row->gpus = memory->gpus + n_listed;
		row->n_gpus = devices_count_gpus(devices, backend);
		if (row->n_gpus == 0)
			row->no_gpu_reason =
				wire_from_string(devices->no_gpu[backend_index(backend)].message);
		n_listed += row->n_gpus;
		memory->pointers[welcome->n_backends++] = row;

		if (backend == backend_default()) {
			welcome->gpus = row->gpus;
			welcome->n_gpus = row->n_gpus;
			welcome->no_gpu_reason = row->no_gpu_reason;
		}
	}
}

int request_hello(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const struct devices *devices = &call->daemon->devices;
	const Tcopy__Hello *hello = request->hello;
	char *command = call->session->command;
	Tcopy__Welcome welcome = TCOPY__WELCOME__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct backend_rows rows;

	if (hello->version == 0)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "the client speaks protocol version 0, and the daemon 1 to %d",
		                 PROTOCOL_VERSION);

	welcome.version = MIN(hello->version, PROTOCOL_VERSION);
	welcome.first_handle = call->connection->first_handle;
	welcome.uid = call->session->peer.uid;
	describe_backends(&welcome, &rows, devices);

	snprintf(command, COMMAND_SIZE, "%.*s", (int)MIN(hello->command.len, COMMAND_SIZE),
	         wire_chars(hello->command));
	command[text_valid_length(command, strlen(command))] = '\0';
	call->connection->version = welcome.version;
	WIRE_SET_REPLY(&reply, WELCOME, welcome, &welcome);
	call_reply(call, &reply);
	return 0;
}

static void describe_device(Tcopy__Status__Device *row, const struct allocator *allocator)
{
	tcopy__status__device__init(row);
	row->uuid = wire_from_device_id(&allocator->device->id);
	row->backend = wire_from_string(allocator->device->backend->name);
	row->ordinal = (uint32_t)allocator->device->ordinal;
	row->model = wire_from_string(allocator->device->model);
	row->sharing = (Tcopy__Sharing)allocator->sharing;
	row->bytes_used = allocator->bytes_used;
	row->bytes_reserved = allocator->segments.bytes_reserved;
	row->bytes_limit = allocator->segments.bytes_limit;
	row->bytes_total = allocator->device->n_bytes;
	row->segments = table_count(&allocator->segments.all);
}

static Tcopy__Status__Disk describe_disk(const struct folder *folder)
{
	Tcopy__Status__Disk disk = TCOPY__STATUS__DISK__INIT;

	disk.bytes_used = folder->n_bytes;
	disk.bytes_limit = folder_shown_limit(folder);
	return disk;
}

static Tcopy__Status__Moves describe_moves(const struct move_counts *counts)
{
	Tcopy__Status__Moves moves = TCOPY__STATUS__MOVES__INIT;

	moves.home = counts->n_moves[TIER_HOME];
	moves.to_host = counts->n_moves[TIER_HOST];
	moves.to_disk = counts->n_moves[TIER_DISK];
	moves.dropped = counts->n_moves[TIER_NONE];
	moves.failed = counts->n_failed;
	return moves;
}

/* The host's name counts too, since a machine may be a copy of a running one. */
static uint64_t identify_instance(void)
{
	static struct hash_key key;
	char host[HOST_NAME_MAX + 1] = "";

	if (key.words[0] == 0)
		key = hash_key_random();
	gethostname(host, sizeof(host));
	return hash_bytes(&key, host, strlen(host));
}

int request_get_status(const struct call *call, const Tcopy__Request *request UNUSED,
                       struct error *error UNUSED)
{
	const struct daemon *daemon = call->daemon;
	Tcopy__Status__Device *pointers[ARRAY_SIZE(daemon->devices.list)];
	Tcopy__Status__Device rows[ARRAY_SIZE(daemon->devices.list)];
	Tcopy__Status__Moves moves = describe_moves(&daemon->tiers.movers.counts);
	Tcopy__Status status = TCOPY__STATUS__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	Tcopy__Status__Disk disk;

	status.pid = (uint32_t)getpid();
	status.instance = identify_instance();
	status.version = wire_from_string(PACKAGE_VERSION);
	status.clients = daemon->store.n_open_sessions;
	status.requests = daemon->counters.n_requests;
	status.errors = daemon->counters.n_errors;
	status.survives_restart = daemon->recovery.is_on;
	status.names = table_count(&daemon->store.names.table);
	status.tensors = census.n_tensors;
	status.storages = census.n_storages;
	status.moves = &moves;
	if (daemon->store.folder) {
		disk = describe_disk(daemon->store.folder);
		status.disk = &disk;
	}
	status.devices = pointers;
	status.n_devices = daemon->devices.count;
	for (size_t i = 0; i < status.n_devices; i++) {
		describe_device(&rows[i], daemon->devices.list[i].allocator);
		pointers[i] = &rows[i];
	}

	WIRE_SET_REPLY(&reply, STATUS, status, &status);
	call_reply(call, &reply);
	return 0;
}

int request_stop(const struct call *call, const Tcopy__Request *request UNUSED, struct error *error)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	int fd;

	if (call->daemon->stop(call->daemon, &call->session->peer, &fd, error) < 0)
		return -1;

	call_reply_with_fd(call, &reply, fd);
	return 0;
}
