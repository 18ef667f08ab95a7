#include "client/ctl/tables.h"

#include <stdbool.h>
#include <stdio.h>

void add_size(struct columns *columns, const json_t *object, const char *key)
{
	bool known = json_is_integer(json_object_get(object, key));

	columns_add(columns, "%s", known ? size_phrase(integer_at(object, key)).chars : "-");
}

void print_devices(const json_t *devices)
{
	struct columns columns =
		columns_start("llrrrrll", (const char *[]){ "DEVICE", "SHARING", "USED", "RESERVED",
	                                                    "LIMIT", "TOTAL", "MODEL", "UUID" });
	const json_t *device;
	size_t i;

	json_array_foreach(devices, i, device) {
		const char *uuid = string_at(device, "uuid");

		columns_add(&columns, "%s", string_at(device, "name"));
		columns_add(&columns, "%s", string_at(device, "sharing"));
		add_size(&columns, device, "bytes_used");
		add_size(&columns, device, "bytes_reserved");
		add_size(&columns, device, "bytes_limit");
		add_size(&columns, device, "bytes_total");
		columns_add(&columns, "%s", string_at(device, "model"));
		columns_add(&columns, "%s", *uuid ? uuid : "-");
	}
	columns_finish(&columns);
}

/* The superseded versions come first, and are what an operator looks for. */
static void add_holds(struct columns *columns, const json_t *client)
{
	const json_t *holds = json_object_get(client, "holds");
	const json_t *first = json_array_get(holds, 0);
	long long n_more = (long long)json_array_size(holds) - 1 +
	                   integer_at(client, "holds_omitted");
	char more[32] = "";

	if (n_more > 0)
		snprintf(more, sizeof(more), " and %lld more", n_more);
	if (first)
		columns_add(columns, "%s version %lld%s%s", string_at(first, "name"),
		            integer_at(first, "version"),
		            json_is_true(json_object_get(first, "superseded")) ? " (superseded)"
		                                                               : "",
		            more);
	else
		columns_add(columns, "-");
}

void print_clients(const json_t *clients)
{
	struct columns columns = columns_start("rrlrrrrrrl",
	                                       (const char *[]){ "PID", "UID", "COMMAND", "HANDLES",
	                                                         "TOKENS", "SIZE", "EXCLUSIVE",
	                                                         "PARKED", "STRANDED", "HOLDS" });
	const json_t *client;
	size_t i;

	json_array_foreach(clients, i, client) {
		columns_add(&columns, "%lld", integer_at(client, "pid"));
		columns_add(&columns, "%lld", integer_at(client, "uid"));
		columns_add(&columns, "%s%s", string_at(client, "command"),
		            json_is_true(json_object_get(client, "connected")) ? "" : " (gone)");
		columns_add(&columns, "%lld", integer_at(client, "handles"));
		columns_add(&columns, "%lld", integer_at(client, "tokens"));
		add_size(&columns, client, "bytes");
		add_size(&columns, client, "bytes_exclusive");
		add_size(&columns, client, "bytes_parked");
		add_size(&columns, client, "bytes_stranded");
		add_holds(&columns, client);
	}
	columns_finish(&columns);
}
