/* An opened bundle: a handle on it, one on each of its tensors, and a copy of its text. */
#include <stdlib.h>

#include "client/lib/handle.h"

struct key {
	struct table_link link;
	tcopy_tensor tensor;
	char chars[];
};

struct tcopy_bundle {
	tcopy_client *client;
	struct text name; /* quoted */
	uint64_t handle;
	uint64_t version;

	tcopy_entry *entries;
	size_t n_entries, total_entries;
	struct table keys;

	char *text; /* of the metadata */
	size_t text_bytes, total_text_bytes;
	tcopy_metadatum *metadata;
	size_t n_metadata;
};

static int add_entry(tcopy_bundle *bundle, const Tcopy__Bundle__Entry *entry, struct error *error)
{
	struct key *key;

	if (!entry->tensor || bundle->n_entries == bundle->total_entries)
		return error_set(error, ERROR_SYSTEM, "the daemon sent a malformed bundle");
	key = calloc(1, sizeof(*key) + entry->key.len + 1);
	if (!key)
		return error_no_memory(error);

	memcpy(key->chars, wire_chars(entry->key), entry->key.len);
	if (table_add(&bundle->keys, &key->link, key->chars, entry->key.len, error) < 0) {
		free(key);
		return -1;
	}
	if (handle_add_tensor(bundle->client, entry->tensor, &key->tensor, error) < 0)
		return -1;
	bundle->entries[bundle->n_entries++] = (tcopy_entry){ key->chars, key->tensor };
	return 0;
}

static int start_bundle(tcopy_bundle *bundle, const Tcopy__Bundle *part, struct error *error)
{
	if (handle_add_bundle(bundle->client, part->handle, error) < 0)
		return -1;

	bundle->handle = part->handle;
	bundle->version = part->version;
	bundle->total_entries = part->total_entries;
	bundle->total_text_bytes = part->total_metadata_bytes;
	bundle->entries = calloc(bundle->total_entries + 1, sizeof(*bundle->entries));
	bundle->text = calloc(bundle->total_text_bytes + 1, 1);
	return bundle->entries && bundle->text ? 0 : error_no_memory(error);
}

static int add_part(tcopy_bundle *bundle, const Tcopy__Bundle *part, struct error *error)
{
	size_t n_bytes;
	int r = bundle->entries ? 0 : start_bundle(bundle, part, error);

	/* After a failure, the handles that are left must still be given back. */
	for (size_t i = 0; i < part->n_entries; i++) {
		if (r == 0)
			r = add_entry(bundle, part->entries[i], error);
		if (r < 0 && part->entries[i]->tensor)
			link_queue_delete(&bundle->client->link, part->entries[i]->tensor->handle);
	}
	if (r < 0)
		return r;

	n_bytes = MIN(part->metadata.len, bundle->total_text_bytes - bundle->text_bytes);
	memcpy(bundle->text + bundle->text_bytes, wire_chars(part->metadata), n_bytes);
	bundle->text_bytes += n_bytes;
	return 0;
}

static int fetch_part(tcopy_bundle *bundle, Tcopy__Request *request, struct error *error)
{
	struct link *link = &bundle->client->link;
	struct exchange exchange = { 0 };
	int r = link_call(link, request, TCOPY__REPLY__KIND_BUNDLE, &exchange, error);

	if (r == 0)
		r = add_part(bundle, exchange.reply->bundle, error);
	exchange_deinit(link, &exchange);
	return r;
}

static int split_metadata(tcopy_bundle *bundle, struct error *error)
{
	const char *next = bundle->text;
	size_t n_ends = 0;

	for (size_t i = 0; i < bundle->text_bytes; i++)
		n_ends += bundle->text[i] == '\0';
	bundle->metadata = calloc(n_ends / 2 + 1, sizeof(*bundle->metadata));
	if (!bundle->metadata)
		return error_no_memory(error);

	while (bundle->n_metadata < n_ends / 2) {
		const char *value = next + strlen(next) + 1;

		bundle->metadata[bundle->n_metadata++] = (tcopy_metadatum){ next, value };
		next = value + strlen(value) + 1;
	}
	return 0;
}

static int fetch(tcopy_bundle *bundle, const char *name, bool writable, struct error *error)
{
	Tcopy__ReadBundle read = TCOPY__READ_BUNDLE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;

	open.name = wire_from_string(name);
	open.writable = writable;
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	do {
		if (fetch_part(bundle, &request, error) < 0)
			return -1;
		read.bundle = bundle->handle;
		read.first_entry = bundle->n_entries;
		read.first_metadata_byte = bundle->text_bytes;
		WIRE_SET_REQUEST(&request, READ_BUNDLE, read_bundle, &read);
	} while (bundle->n_entries < bundle->total_entries ||
	         bundle->text_bytes < bundle->total_text_bytes);
	return split_metadata(bundle, error);
}

static void bundle_free(tcopy_bundle *bundle)
{
	struct error already_deleted;
	struct key *key;

	while ((key = table_first(&bundle->keys))) {
		table_remove(&bundle->keys, &key->link);
		handle_delete(bundle->client, key->tensor.id, &already_deleted);
		free(key);
	}
	handle_delete(bundle->client, bundle->handle, &already_deleted);
	client_unref(bundle->client);
	free(bundle->entries);
	free(bundle->text);
	free(bundle->metadata);
	free(bundle);
}

tcopy_status tcopy_open(tcopy_client *client, const char *name, const tcopy_open_options *options,
                        tcopy_bundle **bundle)
{
	tcopy_open_options chosen;
	tcopy_bundle *opened;
	struct error error;

	if (client_check(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(bundle, &error) < 0 ||
	    api_read_struct(&chosen, sizeof(chosen), options, &error) < 0)
		return api_return(-1, &error);

	opened = calloc(1, sizeof(*opened));
	if (!opened)
		return api_return(error_no_memory(&error), &error);
	opened->client = client_ref(client);
	opened->name = text_quote(name);
	if (fetch(opened, name, chosen.writable, &error) < 0) {
		bundle_free(opened);
		return api_return(-1, &error);
	}

	*bundle = opened;
	return TCOPY_OK;
}

void tcopy_bundle_close(tcopy_bundle *bundle)
{
	if (bundle && !client_is_inherited(bundle->client))
		bundle_free(bundle);
}

uint64_t tcopy_bundle_version(const tcopy_bundle *bundle)
{
	return bundle ? bundle->version : 0;
}

const tcopy_entry *tcopy_bundle_entries(const tcopy_bundle *bundle, size_t *n_entries)
{
	if (n_entries)
		*n_entries = bundle ? bundle->n_entries : 0;
	return bundle ? bundle->entries : NULL;
}

const tcopy_metadatum *tcopy_bundle_metadata(const tcopy_bundle *bundle, size_t *n_metadata)
{
	if (n_metadata)
		*n_metadata = bundle ? bundle->n_metadata : 0;
	return bundle ? bundle->metadata : NULL;
}

static int find(const tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor,
                struct error *error)
{
	const struct key *found = key ? table_find(&bundle->keys, key, strlen(key))
	                              : table_first(&bundle->keys);

	if (!key && bundle->n_entries != 1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s has %zu tensors, so a key must say which", bundle->name.chars,
		                 bundle->n_entries);
	if (!found)
		return error_set(error, ERROR_NOT_FOUND, "%s has no key %s", bundle->name.chars,
		                 text_quote(key).chars);

	*tensor = found->tensor;
	return 0;
}

tcopy_status tcopy_bundle_find(const tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor)
{
	struct error error;

	if (api_require(bundle, &error) < 0 || api_require(tensor, &error) < 0)
		return api_return(-1, &error);
	return api_return(find(bundle, key, tensor, &error), &error);
}
