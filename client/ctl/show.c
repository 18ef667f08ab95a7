/* The command show: one tensor's description, as JSON or lines made from it, and its values. */
#include "client/ctl/command.h"
#include "client/ctl/ref.h"
#include "client/ctl/values.h"

/* Leaves out this process's own handles: one for each entry of the bundle on that storage. */
static tcopy_status add_refcount(tcopy_client *client, const struct ref *ref, uint64_t storage_id,
                                 json_t *description)
{
	size_t n_entries;
	const tcopy_entry *entries;
	uint64_t refcount = 0;
	tcopy_status status = entries_get(ref->bundle, &entries, &n_entries);

	if (status == TCOPY_OK)
		status = tcopy_refcount(client, ref->entry.tensor, &refcount);
	for (size_t i = 0; status == TCOPY_OK && i < n_entries; i++) {
		tcopy_tensor_info info = { .size = sizeof(info) };

		status = tcopy_describe(client, entries[i].tensor, &info);
		refcount -= info.storage_id == storage_id;
	}
	json_object_set_new(description, "refcount", json_integer((json_int_t)refcount));
	return status;
}

static void add_storage(const tcopy_tensor_info *info, json_t *description)
{
	json_object_set_new(description, "storage_bytes",
	                    json_integer((json_int_t)info->storage_bytes));
	json_object_set_new(description, "sharing", json_string(sharing_word(info->sharing)));
	json_object_set_new(description, "owner", json_integer(info->owner));
	json_object_set_new(description, "group", json_integer(info->group));
	json_object_set_new(description, "mode", json_sprintf("%04o", info->mode));
	json_object_set_new(description, "pinned", json_boolean(info->pinned));
	json_object_set_new(description, "borrowed", json_boolean(info->borrowed));
}

static void add_ipc_handle(tcopy_client *client, tcopy_tensor tensor, json_t *description)
{
	unsigned char handle[TCOPY_IPC_HANDLE_SIZE];
	char hex[2 * sizeof(handle) + 1];
	uint64_t byte_offset;

	if (tcopy_ipc_handle(client, tensor, handle, &byte_offset) != TCOPY_OK)
		return;

	for (size_t i = 0; i < sizeof(handle); i++)
		sprintf(hex + 2 * i, "%02x", handle[i]);
	json_object_set_new(description, "ipc_handle", json_string(hex));
	json_object_set_new(description, "ipc_offset", json_integer((json_int_t)byte_offset));
}

static bool is_set(const json_t *tensor, const char *key)
{
	return json_is_true(json_object_get(tensor, key));
}

static void print_description(const json_t *tensor)
{
	bool conjugate = is_set(tensor, "conjugate");
	bool negate = is_set(tensor, "negate");

	printf("name        %s\n", printable(string_at(tensor, "name")).chars);
	printf("key         %s\n", printable(string_at(tensor, "key")).chars);
	printf("version     %lld\n", integer_at(tensor, "version"));
	printf("dtype       %s\n", string_at(tensor, "dtype"));
	printf("shape       %s\n", list_phrase(json_object_get(tensor, "shape")).chars);
	printf("strides     %s\n", list_phrase(json_object_get(tensor, "strides")).chars);
	printf("offset      %lld\n", integer_at(tensor, "offset"));
	printf("size        %s\n", size_phrase(integer_at(tensor, "bytes")).chars);
	if (conjugate || negate)
		printf("flags       %s\n", !negate     ? "conjugate"
		                           : conjugate ? "conjugate, negate"
		                                       : "negate");
	printf("device      %s\n", string_at(tensor, "device"));
	printf("storage     %s, shared by %s%s%s\n",
	       size_phrase(integer_at(tensor, "storage_bytes")).chars, string_at(tensor, "sharing"),
	       is_set(tensor, "pinned") ? ", pinned" : "",
	       is_set(tensor, "borrowed") ? ", borrowed" : "");
	printf("access      mode %s, owner %lld, group %lld\n", string_at(tensor, "mode"),
	       integer_at(tensor, "owner"), integer_at(tensor, "group"));
	printf("refcount    %lld\n", integer_at(tensor, "refcount"));
	if (json_object_get(tensor, "ipc_handle")) {
		printf("IPC handle  %s\n", string_at(tensor, "ipc_handle"));
		printf("IPC offset  %lld\n", integer_at(tensor, "ipc_offset"));
	}
}

static void print_tensor(json_t *description, const struct values *values, bool json)
{
	if (json) {
		/* The values do not go through Jansson, whose integers stop short of uint64's. */
		putchar('{');
		print_json_members(json_incref(description));
		printf(", \"abridged\": %s, \"values\": ", values->abridged ? "true" : "false");
	} else {
		print_description(description);
		putchar('\n');
	}
	values_print(values, json);
	puts(json ? "}" : "");
}

int command_show(tcopy_client *client, const struct arguments *arguments)
{
	const char *text = arguments->operands[0];
	struct values values = { 0 };
	json_t *description = NULL;
	tcopy_tensor_info info;
	struct ref ref;
	int r = 0;

	if (ref_open(client, text, false, &ref) != TCOPY_OK ||
	    entry_describe(client, &ref.entry, &info, &description) != TCOPY_OK ||
	    add_refcount(client, &ref, info.storage_id, description) != TCOPY_OK ||
	    values_init(&values, client, ref.entry.tensor, &info) != TCOPY_OK) {
		r = fail_to("show '%s'", text);
	} else {
		json_object_set_new(description, "name",
		                    json_string(tcopy_bundle_name(ref.bundle)));
		json_object_set_new(description, "version",
		                    json_integer((json_int_t)tcopy_bundle_version(ref.bundle)));
		json_object_set_new(description, "conjugate", json_boolean(info.conjugate));
		json_object_set_new(description, "negate", json_boolean(info.negate));
		add_storage(&info, description);
		add_ipc_handle(client, ref.entry.tensor, description);
		print_tensor(description, &values, arguments->given & OPTION(JSON));
	}

	values_deinit(&values);
	json_decref(description);
	ref_close(&ref);
	return r;
}
