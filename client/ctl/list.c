/* The commands ls, status, devices and clients. Each makes its table from its JSON report. */
#include "client/ctl/columns.h"
#include "client/ctl/commands.h"
#include "client/ctl/ref.h"
#include "client/ctl/report.h"

/* A model's whole configuration can be one value. */
#define MAX_METADATUM_BYTES 200

/* Takes @report. */
static int present(const struct arguments *arguments, json_t *report, void (*print)(const json_t *))
{
	if (arguments->given & OPTION(JSON)) {
		print_json(report);
	} else {
		print(report);
		json_decref(report);
	}
	return 0;
}

static void add_size(struct columns *columns, const json_t *object, const char *key)
{
	bool known = json_is_integer(json_object_get(object, key));

	columns_add(columns, "%s", known ? size_phrase(integer_at(object, key)).chars : "-");
}

static void print_names(const json_t *names)
{
	struct columns columns =
		columns_start("lrrr", (const char *[]){ "NAME", "VERSION", "TENSORS", "SIZE" });
	const json_t *name;
	size_t i;

	json_array_foreach(names, i, name) {
		columns_add(&columns, "%s", string_at(name, "name"));
		columns_add(&columns, "%lld", integer_at(name, "version"));
		columns_add(&columns, "%lld", integer_at(name, "tensors"));
		add_size(&columns, name, "bytes");
	}
	columns_finish(&columns);
}

/* Takes @bundle. */
static void print_heading(json_t *bundle)
{
	json_t *metadata = json_object_get(bundle, "metadata");
	long long n_tensors = integer_at(bundle, "tensors");

	printf("%s: version %lld, %lld tensor%s\n\n", printable(string_at(bundle, "name")).chars,
	       integer_at(bundle, "version"), n_tensors, n_tensors == 1 ? "" : "s");
	if (json_object_size(metadata) > 0) {
		struct columns columns = columns_start("ll",
		                                       (const char *[]){ "METADATA", "VALUE" });
		const json_t *value;
		const char *key;

		json_object_foreach(metadata, key, value) {
			columns_add(&columns, "%s",
			            printable_start(key, MAX_METADATUM_BYTES).chars);
			columns_add(&columns, "%s",
			            printable_start(json_string_value(value), MAX_METADATUM_BYTES)
			                    .chars);
		}
		columns_finish(&columns);
		putchar('\n');
	}
	json_decref(bundle);
}

static void print_tensors(const json_t *tensors)
{
	struct columns columns = columns_start(
		"lllllr", (const char *[]){ "KEY", "DTYPE", "SHAPE", "STRIDES", "DEVICE", "SIZE" });
	const json_t *tensor;
	size_t i;

	json_array_foreach(tensors, i, tensor) {
		columns_add(&columns, "%s", string_at(tensor, "key"));
		columns_add(&columns, "%s", string_at(tensor, "dtype"));
		columns_add(&columns, "%s", list_phrase(json_object_get(tensor, "shape")).chars);
		columns_add(&columns, "%s", list_phrase(json_object_get(tensor, "strides")).chars);
		columns_add(&columns, "%s", string_at(tensor, "device"));
		add_size(&columns, tensor, "bytes");
	}
	columns_finish(&columns);
}

static void print_devices(const json_t *devices)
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

static void print_status(const json_t *status)
{
	static const char *const texts[] = { "version", "socket" };
	static const char *const numbers[] = { "pid", "clients", "names", "tensors", "storages" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		printf("%-9s %s\n", texts[i], printable(string_at(status, texts[i])).chars);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		printf("%-9s %lld\n", numbers[i], integer_at(status, numbers[i]));
	putchar('\n');
	print_devices(json_object_get(status, "devices"));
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

static void print_clients(const json_t *clients)
{
	struct columns columns = columns_start(
		"rrlrrrrl", (const char *[]){ "PID", "UID", "COMMAND", "HANDLES", "TOKENS", "SIZE",
	                                      "EXCLUSIVE", "HOLDS" });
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
		add_holds(&columns, client);
	}
	columns_finish(&columns);
}

static int list_bundle(tcopy_client *client, const struct arguments *arguments, const char *name)
{
	tcopy_status status = TCOPY_OK;
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	size_t n_entries;
	json_t *tensors;

	if (tcopy_open(client, name, NULL, &bundle) != TCOPY_OK)
		return fail_to("list '%s'", name);

	tensors = json_array();
	entries = tcopy_bundle_entries(bundle, &n_entries);
	for (size_t i = 0; status == TCOPY_OK && i < n_entries; i++) {
		tcopy_tensor_info info;
		json_t *tensor;

		status = entry_describe(client, &entries[i], &info, &tensor);
		if (status == TCOPY_OK)
			json_array_append_new(tensors, tensor);
	}
	if (status == TCOPY_OK && !(arguments->given & OPTION(JSON)))
		print_heading(bundle_describe(bundle));
	tcopy_bundle_close(bundle);

	if (status != TCOPY_OK) {
		json_decref(tensors);
		return fail_to("list '%s'", name);
	}
	return present(arguments, tensors, print_tensors);
}

int command_ls(tcopy_client *client, const struct arguments *arguments)
{
	json_t *names;

	if (arguments->n_operands > 0)
		return list_bundle(client, arguments, arguments->operands[0]);
	if (report_fetch(client, tcopy_report_names, "list the names", &names) != 0)
		return EXIT_FAILURE;
	return present(arguments, names, print_names);
}

int command_status(tcopy_client *client, const struct arguments *arguments)
{
	json_t *status;

	if (report_fetch(client, tcopy_report_status, "get the status", &status) != 0)
		return EXIT_FAILURE;
	return present(arguments, status, print_status);
}

int command_devices(tcopy_client *client, const struct arguments *arguments)
{
	json_t *devices;

	if (report_fetch(client, tcopy_report_devices, "list the devices", &devices) != 0)
		return EXIT_FAILURE;
	return present(arguments, devices, print_devices);
}

int command_clients(tcopy_client *client, const struct arguments *arguments)
{
	json_t *clients;

	if (report_fetch(client, tcopy_report_clients, "list the clients", &clients) != 0)
		return EXIT_FAILURE;
	return present(arguments, clients, print_clients);
}
