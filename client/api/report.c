/* What the daemon holds, as JSON. A function that builds JSON returns NULL for a failure. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/name_metrics.h"
#include "client/link/client.h"

struct name_list {
	json_t **rows;
	size_t count;
};

static json_t *device_row(const Tcopy__Status__Device *device, struct error *error)
{
	struct text name = { "" };
	struct device_id id;
	enum sharing sharing;

	if (wire_to_device_id(device->uuid, &id, error) < 0 ||
	    wire_to_sharing(device->sharing, &sharing, error) < 0)
		return NULL;

	/* The daemon may have backends that this build lacks. */
	text_append(&name, "%.*s",
	            (int)text_valid_length(wire_chars(device->backend), device->backend.len),
	            wire_chars(device->backend));
	if (!device_id_is_host(&id))
		text_append(&name, ":%u", device->ordinal);

	return json_pack("{ss ss? ss% ss sI sI sI sI sI}", "name", name.chars, "uuid",
	                 device_id_is_host(&id) ? NULL : device_id_text(&id).chars, "model",
	                 wire_chars(device->model), device->model.len, "sharing",
	                 sharing_name(sharing), "bytes_used", (json_int_t)device->bytes_used,
	                 "bytes_reserved", (json_int_t)device->bytes_reserved, "bytes_limit",
	                 (json_int_t)device->bytes_limit, "bytes_total",
	                 (json_int_t)device->bytes_total, "segments", (json_int_t)device->segments);
}

static json_t *disk_row(const Tcopy__Status__Disk *disk)
{
	return disk ? json_pack("{sI sI}", "bytes_used", (json_int_t)disk->bytes_used,
	                        "bytes_limit", (json_int_t)disk->bytes_limit)
	            : json_null();
}

static json_t *moves_row(const Tcopy__Status__Moves *moves)
{
	return moves ? json_pack("{sI sI sI sI sI}", "to_cpu", (json_int_t)moves->to_host,
	                         "to_disk", (json_int_t)moves->to_disk, "home",
	                         (json_int_t)moves->home, "dropped", (json_int_t)moves->dropped,
	                         "failed", (json_int_t)moves->failed)
	             : json_null();
}

static json_t *status_from_wire(const tcopy_client *client, const Tcopy__Status *status,
                                struct error *error)
{
	const char *socket = client->link.address.socket.sun_path;
	json_t *devices = json_array();

	for (size_t i = 0; i < status->n_devices; i++) {
		if (json_array_append_new(devices, device_row(status->devices[i], error)) < 0) {
			json_decref(devices);
			return NULL;
		}
	}
	return json_pack(
		"{sI ss% ss% sI sI sI sI sI sI sb so so so so}", "pid", (json_int_t)status->pid,
		"version", wire_chars(status->version), status->version.len, "socket", socket,
		text_valid_length(socket, strlen(socket)), "clients", (json_int_t)status->clients,
		"names", (json_int_t)status->names, "tensors", (json_int_t)status->tensors,
		"storages", (json_int_t)status->storages, "requests", (json_int_t)status->requests,
		"errors", (json_int_t)status->errors, "survives_restart", status->survives_restart,
		"devices", devices, "disk", disk_row(status->disk), "moves",
		moves_row(status->moves), "instance",
		json_sprintf("%016" PRIx64, status->instance));
}

static json_t *fetch_status(tcopy_client *client, struct error *error)
{
	Tcopy__GetStatus message = TCOPY__GET_STATUS__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct exchange exchange = { 0 };
	json_t *status = NULL;

	WIRE_SET_REQUEST(&request, GET_STATUS, get_status, &message);
	if (link_call(&client->link, &request, TCOPY__REPLY__KIND_STATUS, &exchange, error) == 0)
		status = status_from_wire(client, exchange.reply->status, error);
	exchange_deinit(&client->link, &exchange);
	return status;
}

static json_t *fetch_devices(tcopy_client *client, struct error *error)
{
	json_t *status = fetch_status(client, error);
	json_t *devices = json_incref(json_object_get(status, "devices"));

	json_decref(status);
	return devices;
}

static json_t *name_row(const Tcopy__Names__Name *name)
{
	static const char *const evictions[] = { "never", "spill", "cache" };

	return json_pack("{ss% sI sI sI sI so? ss% sI sf ss sb sI so sI}", "name",
	                 wire_chars(name->name), name->name.len, "version",
	                 (json_int_t)name->version, "tensors", (json_int_t)name->tensors, "bytes",
	                 (json_int_t)name->bytes, "owner", (json_int_t)name->owner, "source",
	                 json_loadb(wire_chars(name->source), name->source.len, 0, NULL), "tier",
	                 wire_chars(name->tier), name->tier.len, "readers",
	                 (json_int_t)name->readers, "idle_seconds", (double)name->idle_ms / 1000,
	                 "evict", evictions[(unsigned)name->evict % ARRAY_SIZE(evictions)],
	                 "persistent", name->persistent, "disk_bytes", (json_int_t)name->disk_bytes,
	                 "moving_to",
	                 name->moving_to.len > 0
	                         ? json_stringn(wire_chars(name->moving_to), name->moving_to.len)
	                         : json_null(),
	                 "moved_bytes", (json_int_t)name->moved_bytes);
}

static int add_names(struct name_list *list, const Tcopy__Names *part)
{
	json_t **rows = reallocarray(list->rows, list->count + part->n_names + 1, sizeof(json_t *));

	if (!rows)
		return -1;
	list->rows = rows;

	for (size_t i = 0; i < part->n_names; i++) {
		json_t *row = name_row(part->names[i]);

		if (!row)
			return -1;
		rows[list->count++] = row;
	}
	return 0;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(json_string_value(json_object_get(*(json_t *const *)a, "name")),
	              json_string_value(json_object_get(*(json_t *const *)b, "name")));
}

static json_t *fetch_names(tcopy_client *client, struct error *error)
{
	Tcopy__ListNames message = TCOPY__LIST_NAMES__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct name_list list = { 0 };
	json_t *names = json_array();
	int r;

	WIRE_SET_REQUEST(&request, LIST_NAMES, list_names, &message);
	do {
		struct exchange exchange = { 0 };

		r = link_call(&client->link, &request, TCOPY__REPLY__KIND_NAMES, &exchange, error);
		if (r == 0) {
			r = add_names(&list, exchange.reply->names);
			message.cursor = exchange.reply->names->cursor;
		}
		exchange_deinit(&client->link, &exchange);
	} while (r == 0 && message.cursor != 0);

	if (list.count > 0)
		qsort(list.rows, list.count, sizeof(json_t *), compare_names);
	for (size_t i = 0; i < list.count; i++)
		r |= json_array_append_new(names, list.rows[i]);
	free(list.rows);
	if (r < 0) {
		json_decref(names);
		return NULL;
	}
	return names;
}

static json_t *client_row(const Tcopy__Clients__Client *client)
{
	json_t *holds = json_array();

	for (size_t i = 0; i < client->n_holds; i++) {
		const Tcopy__Clients__Hold *hold = client->holds[i];

		if (json_array_append_new(holds, json_pack("{ss% sI sb}", "name",
		                                           wire_chars(hold->name), hold->name.len,
		                                           "version", (json_int_t)hold->version,
		                                           "superseded", hold->superseded)) < 0) {
			json_decref(holds);
			return NULL;
		}
	}
	return json_pack("{sI sI ss% sb sI sI sI sI sI sI so sI}", "pid", (json_int_t)client->pid,
	                 "uid", (json_int_t)client->uid, "command", wire_chars(client->command),
	                 client->command.len, "connected", client->connected, "bytes",
	                 (json_int_t)client->bytes, "bytes_exclusive",
	                 (json_int_t)client->bytes_exclusive, "bytes_parked",
	                 (json_int_t)client->bytes_parked, "bytes_stranded",
	                 (json_int_t)client->bytes_stranded, "handles", (json_int_t)client->handles,
	                 "tokens", (json_int_t)client->tokens, "holds", holds, "holds_omitted",
	                 (json_int_t)client->holds_omitted);
}

static json_t *fetch_clients(tcopy_client *client, struct error *error)
{
	Tcopy__ListClients message = TCOPY__LIST_CLIENTS__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	json_t *clients = json_array();
	int r;

	WIRE_SET_REQUEST(&request, LIST_CLIENTS, list_clients, &message);
	do {
		struct exchange exchange = { 0 };

		r = link_call(&client->link, &request, TCOPY__REPLY__KIND_CLIENTS, &exchange,
		              error);
		for (size_t i = 0; r == 0 && i < exchange.reply->clients->n_clients; i++)
			r = json_array_append_new(clients,
			                          client_row(exchange.reply->clients->clients[i]));
		if (r == 0)
			message.cursor = exchange.reply->clients->cursor;
		exchange_deinit(&client->link, &exchange);
	} while (r == 0 && message.cursor != 0);

	if (r < 0) {
		json_decref(clients);
		return NULL;
	}
	return clients;
}

static json_t *member_row(const Tcopy__Channels__Member *member, bool reads)
{
	json_t *row = json_pack("{sI sI ss%}", "pid", (json_int_t)member->pid, "uid",
	                        (json_int_t)member->uid, "command", wire_chars(member->command),
	                        member->command.len);

	if (reads &&
	    json_object_update_new(row, json_pack("{sI sI sI}", "lag", (json_int_t)member->lag,
	                                          "held", (json_int_t)member->held, "dropped",
	                                          (json_int_t)member->dropped)) < 0) {
		json_decref(row);
		return NULL;
	}
	return row;
}

static json_t *channel_row(const Tcopy__Channels__Channel *channel)
{
	const Tcopy__ChannelSettings *settings = channel->settings;
	json_t *readers = settings ? json_array() : NULL;

	for (size_t i = 0; i < channel->n_readers; i++) {
		if (json_array_append_new(readers, member_row(channel->readers[i], true)) < 0) {
			json_decref(readers);
			return NULL;
		}
	}
	if (!readers)
		return NULL;
	return json_pack("{ss% sI ss% sI sI ss sb sI sI sb sI sI sI so so}", "name",
	                 wire_chars(channel->name), channel->name.len, "id",
	                 (json_int_t)channel->id, "device", wire_chars(channel->device_name),
	                 channel->device_name.len, "slots", (json_int_t)settings->slots,
	                 "slot_bytes", (json_int_t)settings->slot_bytes, "on_full",
	                 settings->drops_oldest ? "drop_oldest" : "block", "pinned",
	                 settings->pinned, "owner", (json_int_t)channel->owner, "mode",
	                 (json_int_t)settings->mode, "closed", channel->closed, "frames",
	                 (json_int_t)channel->frames, "bytes", (json_int_t)channel->bytes,
	                 "dropped", (json_int_t)channel->dropped, "writer",
	                 channel->writer ? member_row(channel->writer, false) : json_null(),
	                 "readers", readers);
}

static json_t *fetch_channels(tcopy_client *client, struct error *error)
{
	Tcopy__ListChannels message = TCOPY__LIST_CHANNELS__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	json_t *channels = json_array();
	int r;

	WIRE_SET_REQUEST(&request, LIST_CHANNELS, list_channels, &message);
	do {
		struct exchange exchange = { 0 };

		r = link_call(&client->link, &request, TCOPY__REPLY__KIND_CHANNELS, &exchange,
		              error);
		for (size_t i = 0; r == 0 && i < exchange.reply->channels->n_channels; i++)
			r = json_array_append_new(
				channels, channel_row(exchange.reply->channels->channels[i]));
		if (r == 0)
			message.cursor = exchange.reply->channels->cursor;
		exchange_deinit(&client->link, &exchange);
	} while (r == 0 && message.cursor != 0);

	if (r < 0) {
		json_decref(channels);
		return NULL;
	}
	return channels;
}

static tcopy_status report(tcopy_client *client, json_t *(*fetch)(tcopy_client *, struct error *),
                           char **json)
{
	struct error error;
	json_t *value;
	char *text;

	if (api_require(client, &error) < 0 || api_require(json, &error) < 0)
		return api_return(-1, &error);

	/* Jansson fails for one reason only. Any other cause overwrites this. */
	error_no_memory(&error);
	value = fetch(client, &error);
	text = json_dumps(value, 0);
	json_decref(value);
	if (!text)
		return api_return(-1, &error);

	*json = text;
	return TCOPY_OK;
}

tcopy_status tcopy_report_status(tcopy_client *client, char **json)
{
	return report(client, fetch_status, json);
}

tcopy_status tcopy_report_devices(tcopy_client *client, char **json)
{
	return report(client, fetch_devices, json);
}

tcopy_status tcopy_report_names(tcopy_client *client, char **json)
{
	return report(client, fetch_names, json);
}

tcopy_status tcopy_report_clients(tcopy_client *client, char **json)
{
	return report(client, fetch_clients, json);
}

tcopy_status tcopy_report_channels(tcopy_client *client, char **json)
{
	return report(client, fetch_channels, json);
}

static int print_daemon_metrics(tcopy_client *client, FILE *out, struct error *error)
{
	Tcopy__GetMetrics message = TCOPY__GET_METRICS__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct exchange exchange = { 0 };
	int r;

	WIRE_SET_REQUEST(&request, GET_METRICS, get_metrics, &message);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_METRICS, &exchange, error);
	if (r == 0)
		fwrite(wire_chars(exchange.reply->metrics->text), 1,
		       exchange.reply->metrics->text.len, out);
	exchange_deinit(&client->link, &exchange);
	return r;
}

static int print_name_metrics(tcopy_client *client, FILE *out, struct error *error)
{
	json_t *names = fetch_names(client, error);
	json_t *devices = names ? fetch_devices(client, error) : NULL;
	int r = devices ? name_metrics_print(out, names, devices) : -1;

	json_decref(devices);
	json_decref(names);
	return r;
}

tcopy_status tcopy_report_metrics(tcopy_client *client, char **text)
{
	struct error error;
	char *all = NULL;
	bool has_failed;
	size_t length;
	FILE *out;

	if (api_require(client, &error) < 0 || api_require(text, &error) < 0)
		return api_return(-1, &error);

	/* As in report(). */
	error_no_memory(&error);
	out = open_memstream(&all, &length);
	if (!out)
		return api_return(-1, &error);

	has_failed = print_daemon_metrics(client, out, &error) < 0 ||
	             print_name_metrics(client, out, &error) < 0 || ferror(out);
	if (fclose(out) != 0 || has_failed || !all) {
		free(all);
		return api_return(-1, &error);
	}
	*text = all;
	return TCOPY_OK;
}
