/* The commands ls, status, devices and clients. Each makes its table from its JSON report. */
#include "client/ctl/command.h"
#include "client/ctl/names.h"
#include "client/ctl/ref.h"
#include "client/ctl/report.h"
#include "client/ctl/tables.h"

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

static void print_status(const json_t *status)
{
	static const char *const texts[] = { "version", "socket" };
	static const char *const numbers[] = { "pid", "clients", "names", "tensors", "storages" };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		printf("%-9s %s\n", texts[i], printable(string_at(status, texts[i])).chars);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		printf("%-9s %lld\n", numbers[i], integer_at(status, numbers[i]));
	print_disk_and_moves(status);
	printf("%-9s %s\n\n", "restart",
	       json_is_true(json_object_get(status, "survives_restart"))
	               ? "keeps the names"
	               : "loses the names: use systemd's unit, or leave out --no-supervise");
	print_devices(json_object_get(status, "devices"));
}

static int list_bundle(tcopy_client *client, const struct arguments *arguments, const char *name)
{
	tcopy_status status = TCOPY_OK;
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	size_t n_entries;
	json_t *tensors;

	if (name_open(client, name, false, &bundle) != TCOPY_OK)
		return fail_to("list '%s'", name);

	tensors = json_array();
	status = entries_get(bundle, &entries, &n_entries);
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
	bool is_long = arguments->given & OPTION(LONG);
	const char *only = arguments->operands[0];
	json_t *names;

	if (only && !is_long)
		return list_bundle(client, arguments, only);
	if (report_fetch(client, tcopy_report_names, "list the names", &names) != 0)
		return EXIT_FAILURE;
	if (only) {
		json_t *row = json_incref(names_find(names, only));

		json_decref(names);
		if (!row)
			return fail("cannot list '%s': there is no such name", only);
		names = json_pack("[o]", row);
	}
	return present(arguments, names, is_long ? print_names_long : print_names);
}

int command_status(tcopy_client *client, const struct arguments *arguments)
{
	json_t *status, *names;

	if (report_fetch(client, tcopy_report_status, "get the status", &status) != 0)
		return EXIT_FAILURE;
	present(arguments, status, print_status);
	if (arguments->given & OPTION(JSON))
		return 0;

	if (report_fetch(client, tcopy_report_names, "list the names", &names) != 0)
		return EXIT_FAILURE;
	if (json_array_size(names) > 0) {
		putchar('\n');
		print_tiers(names);
	}
	json_decref(names);
	return 0;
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
