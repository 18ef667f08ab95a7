#include "client/lib/bundle.h"

#include <stdlib.h>

#include "client/lib/wait.h"
#include "src/base/spelling.h"

struct key {
	struct table_link link;
	tcopy_tensor tensor;
	char chars[];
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
	if (!bundle->handle && handle_add_bundle(bundle->client, part->handle, error) < 0)
		return -1;

	bundle->handle = part->handle;
	if (part->name.len > 0 && !(bundle->name = strndup(wire_chars(part->name), part->name.len)))
		return error_no_memory(error);
	bundle->version = part->version;
	bundle->edition = part->edition;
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

static int fetch(tcopy_bundle *bundle, Tcopy__Request request, struct error *error)
{
	Tcopy__ReadBundle read = TCOPY__READ_BUNDLE__INIT;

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
	free(bundle->name);
	free(bundle->entries);
	free(bundle->text);
	free(bundle->metadata);
	free(bundle);
}

int bundle_fetch(tcopy_client *client, uint64_t handle, Tcopy__Request *request,
                 tcopy_bundle **bundlep, struct error *error)
{
	tcopy_bundle *bundle = calloc(1, sizeof(*bundle));

	if (!bundle) {
		handle_delete(client, handle, error);
		return error_no_memory(error);
	}

	bundle->client = client_ref(client);
	bundle->handle = handle;
	if (fetch(bundle, *request, error) < 0) {
		bundle_free(bundle);
		return -1;
	}
	*bundlep = bundle;
	return 0;
}

/*
 * A version that ends a wait may be deleted again, or have lost its lender. Then the wait goes
 * on.
 */
static int open_patiently(tcopy_client *client, const char *name, const tcopy_open_options *options,
                          const struct long_wait *wait, tcopy_bundle **bundlep, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Open open = TCOPY__OPEN__INIT;
	uint64_t seen = options->newer_than;

	open.name = wire_from_string(name);
	open.writable = options->writable;
	open.newer_than = options->newer_than;
	WIRE_SET_REQUEST(&request, OPEN, open, &open);
	while (bundle_fetch(client, 0, &request, bundlep, error) < 0) {
		bool is_early = (error->code == ERROR_NOT_FOUND || error->code == ERROR_TIMEOUT) &&
		                long_wait_has_time(wait);

		if (is_early && (wait_for_version(client, name, &seen, error) == 0 ||
		                 error->code == ERROR_TIMEOUT))
			continue;
		if (!long_wait_outlasts_restart(wait, error))
			return -1;
		seen = options->newer_than;
	}
	return 0;
}

tcopy_status tcopy_open(tcopy_client *client, const char *name, const tcopy_open_options *options,
                        tcopy_bundle **bundle)
{
	tcopy_open_options chosen;
	struct long_wait wait;
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_require(bundle, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    timeout_check(chosen.timeout_ms, &error) < 0)
		return api_return(-1, &error);

	long_wait_begin(&wait, chosen.timeout_ms, chosen.progress, chosen.context);
	r = open_patiently(client, name, &chosen, &wait, bundle, &error);
	patience_pop();
	return api_return(r, &error);
}

int name_look_up(tcopy_client *client, const char *name, struct exchange *exchange,
                 const Tcopy__Names__Name **row, struct error *error)
{
	Tcopy__ListNames message = TCOPY__LIST_NAMES__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;

	message.only = wire_from_string(name);
	WIRE_SET_REQUEST(&request, LIST_NAMES, list_names, &message);
	if (link_call(&client->link, &request, TCOPY__REPLY__KIND_NAMES, exchange, error) < 0)
		return -1;

	*row = exchange->reply->names->n_names ? exchange->reply->names->names[0] : NULL;
	return 0;
}

/* 0 if the name is absent. */
static int get_edition(tcopy_client *client, const char *name, uint64_t *edition,
                       struct error *error)
{
	struct exchange exchange = { 0 };
	const Tcopy__Names__Name *row;
	int r = name_look_up(client, name, &exchange, &row, error);

	if (r == 0)
		*edition = row ? row->edition : 0;
	exchange_deinit(&client->link, &exchange);
	return r;
}

tcopy_status tcopy_bundle_is_current(const tcopy_bundle *bundle, bool *current)
{
	uint64_t edition = 0;
	struct error error;

	if (api_require(bundle, &error) < 0 || api_require(current, &error) < 0 ||
	    (bundle->name && get_edition(bundle->client, bundle->name, &edition, &error) < 0))
		return api_return(-1, &error);

	*current = edition == bundle->edition;
	return TCOPY_OK;
}

void tcopy_bundle_close(tcopy_bundle *bundle)
{
	if (bundle)
		bundle_free(bundle);
}

const char *tcopy_bundle_name(const tcopy_bundle *bundle)
{
	return bundle ? bundle->name : NULL;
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

static struct text title(const tcopy_bundle *bundle)
{
	return bundle->name ? text_quote(bundle->name) : (struct text){ "the bundle" };
}

static int find(const tcopy_bundle *bundle, const char *key, tcopy_tensor *tensor,
                struct error *error)
{
	const struct key *found = key ? table_find(&bundle->keys, key, strlen(key))
	                              : table_first(&bundle->keys);

	if (!key && bundle->n_entries != 1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%s has %zu tensors, so a key must say which", title(bundle).chars,
		                 bundle->n_entries);
	if (!found) {
		struct spelling spelling = spelling_begin(key);

		for (size_t i = 0;
		     i < bundle->n_entries && spelling_consider(&spelling, bundle->entries[i].key);
		     i++)
			;
		return error_set(error, ERROR_NOT_FOUND, "%s has no key %s%s", title(bundle).chars,
		                 text_quote(key).chars, spelling_hint(&spelling).chars);
	}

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
