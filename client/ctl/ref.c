#include "client/ctl/ref.h"

#include <string.h>

#include "client/ctl/interrupt.h"
#include "client/ctl/progress.h"

const char *ref_key(const char *text)
{
	const char *colon = strchr(text, ':');

	return colon ? colon + 1 : NULL;
}

/* A signal is put off only once there may be a bar to wipe. */
static bool show_return(void *progress, uint64_t done_bytes, uint64_t total_bytes)
{
	if (total_bytes > 0)
		interrupt_defer();
	return progress_update(progress, done_bytes, total_bytes);
}

tcopy_status name_open(tcopy_client *client, const char *name, bool writable, tcopy_bundle **bundle)
{
	struct progress progress = { .label = "Fetching" };
	tcopy_open_options options = { .size = sizeof(options),
		                       .writable = writable,
		                       .progress = show_return,
		                       .context = &progress };
	tcopy_status status = tcopy_open(client, name, &options, bundle);

	progress_clear(&progress);
	interrupt_deliver();
	return status;
}

tcopy_status ref_open(tcopy_client *client, const char *text, bool writable, struct ref *ref)
{
	size_t name_length = strcspn(text, ":");
	char *name = allocate(name_length + 1);
	const tcopy_entry *entries = NULL;
	tcopy_status status;
	size_t n_entries;

	memcpy(name, text, name_length);
	name[name_length] = '\0';
	*ref = (struct ref){ .entry.key = ref_key(text) };
	status = name_open(client, name, writable, &ref->bundle);
	free(name);

	if (status == TCOPY_OK)
		status = tcopy_bundle_find(ref->bundle, ref->entry.key, &ref->entry.tensor);
	if (status == TCOPY_OK && !ref->entry.key)
		status = entries_get(ref->bundle, &entries, &n_entries);
	if (entries)
		ref->entry.key = entries->key;
	return status;
}

tcopy_status entries_get(const tcopy_bundle *bundle, const tcopy_entry **entries, size_t *n_entries)
{
	*entries = tcopy_bundle_entries(bundle, n_entries);
	return *entries ? TCOPY_OK : TCOPY_ERROR_OUT_OF_MEMORY;
}

void ref_close(struct ref *ref)
{
	tcopy_bundle_close(ref->bundle);
	ref->bundle = NULL;
}

json_t *bundle_describe(const tcopy_bundle *bundle)
{
	size_t n_metadata;
	const tcopy_metadatum *metadata = tcopy_bundle_metadata(bundle, &n_metadata);
	json_t *object = json_object();
	tcopy_keys *keys = tcopy_bundle_keys(bundle);
	size_t n_entries = tcopy_keys_count(keys);

	tcopy_keys_free(keys);
	for (size_t i = 0; i < n_metadata; i++)
		json_object_set_new(object, metadata[i].key, json_string(metadata[i].value));
	return json_pack("{s:s, s:I, s:I, s:o}", "name", tcopy_bundle_name(bundle), "version",
	                 (json_int_t)tcopy_bundle_version(bundle), "tensors", (json_int_t)n_entries,
	                 "metadata", object);
}

static json_t *list_new(const int64_t *values, int n_values)
{
	json_t *list = json_array();

	for (int i = 0; i < n_values; i++)
		json_array_append_new(list, json_integer(values[i]));
	return list;
}

tcopy_status entry_describe(tcopy_client *client, const tcopy_entry *entry, tcopy_tensor_info *info,
                            json_t **description)
{
	char device[TCOPY_DEVICE_NAME_SIZE];
	tcopy_status status;
	json_int_t n_bytes;

	info->size = sizeof(*info);
	status = tcopy_describe(client, entry->tensor, info);
	if (status != TCOPY_OK)
		return status;
	/* A GPU that the daemon has lost has no number. */
	if (tcopy_device_name(client, info->device, device) != TCOPY_OK)
		memcpy(device, info->device, sizeof(device));

	n_bytes = (json_int_t)tcopy_dtype_size(info->dtype);
	for (int i = 0; i < info->rank; i++)
		n_bytes *= info->shape[i];

	*description = json_pack("{s:s, s:s, s:o, s:o, s:I, s:s, s:I}", "key", entry->key, "dtype",
	                         tcopy_dtype_name(info->dtype), "shape",
	                         list_new(info->shape, info->rank), "strides",
	                         list_new(info->strides, info->rank), "offset",
	                         (json_int_t)info->offset, "device", device, "bytes", n_bytes);
	return TCOPY_OK;
}
