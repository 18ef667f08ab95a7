/* A bundle is sent to the daemon in parts, and is then published in one step, or read back. */
#include "client/api/publish.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/api/api.h"
#include "client/api/lock.h"
#include "client/api/own_entries.h"
#include "client/copy/settle.h"
#include "client/objects/bundle.h"

/* More than the bytes that an entry takes beside its key. */
#define ENTRY_OVERHEAD_BYTES 32
/* The daemon handles a part in one turn. */
#define ENTRIES_PER_PART (WIRE_PART_ENTRIES / 4)

struct draft {
	tcopy_client *client;
	uint64_t bundle; /* the daemon's handle, once there is one */
	const tcopy_entry *entries;
	size_t n_entries, n_sent;
	struct kept_entries kept; /* the runs that are left to send */
	uint32_t n_kept_sent;     /* of the first of them */
	char *metadata;
	size_t metadata_bytes, n_metadata_sent;
};

/* The daemon may not yet know of a delete, and a mapped tensor's is never sent: ask the table. */
static int check_entries(tcopy_client *client, const tcopy_entry *entries, size_t n_entries,
                         struct error *error)
{
	if (n_entries > WIRE_MAX_BUNDLE_ENTRIES)
		return error_set(error, ERROR_LIMIT,
		                 "the bundle has %zu tensors, but the limit is %d", n_entries,
		                 WIRE_MAX_BUNDLE_ENTRIES);

	for (size_t i = 0; i < n_entries; i++) {
		const char *key = entries[i].key;
		struct wire_text checked;
		struct handle *handle;

		if (api_require(key, error) < 0 ||
		    wire_to_key(wire_from_string(key), &checked, error) < 0)
			return error_prefix(error, "entry %zu", i);
		if (handle_get(client, entries[i].tensor, &handle, error) < 0)
			return error_prefix(error, "the key %s", text_quote(key).chars);
		handle_put(client, handle);
	}
	return 0;
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int check_unique(const tcopy_metadatum *metadata, size_t n_metadata, struct error *error)
{
	const char **keys = calloc(n_metadata + 1, sizeof(char *));
	int r = 0;

	if (!keys)
		return error_no_memory(error);

	for (size_t i = 0; i < n_metadata; i++)
		keys[i] = metadata[i].key;
	qsort(keys, n_metadata, sizeof(char *), compare_keys);
	for (size_t i = 1; r == 0 && i < n_metadata; i++)
		if (strcmp(keys[i - 1], keys[i]) == 0)
			r = error_set(error, ERROR_INVALID_ARGUMENT,
			              "the metadata has the key %s twice",
			              text_quote(keys[i]).chars);
	free(keys);
	return r;
}

static int join_metadata(struct draft *draft, const tcopy_metadatum *metadata, size_t n_metadata,
                         struct error *error)
{
	char *end;

	if (n_metadata > 0 && api_require(metadata, error) < 0)
		return -1;
	for (size_t i = 0; i < n_metadata; i++) {
		const char *key = metadata[i].key, *value = metadata[i].value;

		if (api_require(key, error) < 0 || api_require(value, error) < 0)
			return error_prefix(error, "metadatum %zu", i);
		draft->metadata_bytes += strlen(key) + strlen(value) + 2;
	}
	if (draft->metadata_bytes > WIRE_MAX_METADATA_BYTES)
		return error_set(error, ERROR_LIMIT,
		                 "the metadata has %zu bytes, but the limit is %d",
		                 draft->metadata_bytes, WIRE_MAX_METADATA_BYTES);
	if (check_unique(metadata, n_metadata, error) < 0)
		return -1;

	end = draft->metadata = malloc(draft->metadata_bytes + 1);
	if (!end)
		return error_no_memory(error);
	for (size_t i = 0; i < n_metadata; i++)
		end = stpcpy(stpcpy(end, metadata[i].key) + 1, metadata[i].value) + 1;
	return 0;
}

static bool has_entries_left(const struct draft *draft)
{
	return draft->n_sent < draft->n_entries || draft->kept.n_runs > 0;
}

/* Gives the number of entries that the message stands for, which is at most @most. */
static size_t fill_entry(struct draft *draft, Tcopy__Collect__Entry *message, size_t most)
{
	const struct kept_run *run = draft->kept.runs;

	tcopy__collect__entry__init(message);
	if (draft->kept.n_runs == 0 || run->n_before > draft->n_sent) {
		message->key = wire_from_string(draft->entries[draft->n_sent].key);
		message->handle = draft->entries[draft->n_sent++].tensor.id;
		return 1;
	}

	message->first_kept = run->first + draft->n_kept_sent;
	message->n_kept = (uint32_t)MIN(run->count - draft->n_kept_sent, most);
	draft->n_kept_sent += message->n_kept;
	if (draft->n_kept_sent == run->count) {
		draft->kept.runs++;
		draft->kept.n_runs--;
		draft->n_kept_sent = 0;
	}
	return message->n_kept;
}

static int fill_part(struct draft *draft, Tcopy__Collect *part, struct arena *arena,
                     struct error *error)
{
	size_t count = MIN(draft->n_entries - draft->n_sent + draft->kept.n_runs, ENTRIES_PER_PART);
	Tcopy__Collect__Entry *entries = arena_allocate(arena, count * sizeof(*entries));
	int64_t room = WIRE_PART_BYTES;

	part->entries = arena_allocate(arena, count * sizeof(Tcopy__Collect__Entry *));
	if (!entries || !part->entries)
		return error_no_memory(error);

	for (size_t n_left = ENTRIES_PER_PART; n_left > 0 && room > 0 && has_entries_left(draft);) {
		Tcopy__Collect__Entry *entry = &entries[part->n_entries];

		n_left -= fill_entry(draft, entry, n_left);
		part->entries[part->n_entries++] = entry;
		room -= (int64_t)entry->key.len + ENTRY_OVERHEAD_BYTES;
	}

	part->bundle = draft->bundle;
	part->base_handle = draft->kept.base;
	part->metadata.data = (uint8_t *)draft->metadata + draft->n_metadata_sent;
	part->metadata.len = MIN(draft->metadata_bytes - draft->n_metadata_sent,
	                         (size_t)MAX(room, 0));
	draft->n_metadata_sent += part->metadata.len;
	return 0;
}

static int send_part(struct draft *draft, struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Collect part = TCOPY__COLLECT__INIT;
	struct link *link = &draft->client->link;
	struct exchange exchange = { 0 };
	struct arena arena = { 0 };
	int r = fill_part(draft, &part, &arena, error);

	WIRE_SET_REQUEST(&request, COLLECT, collect, &part);
	if (r == 0)
		r = link_call(link, &request, TCOPY__REPLY__KIND_BUNDLE, &exchange, error);
	if (r == 0 && draft->bundle == 0) {
		draft->bundle = exchange.reply->bundle->handle;
		r = handle_add_bundle(draft->client, draft->bundle, error);
	}
	exchange_deinit(link, &exchange);
	arena_deinit(&arena);
	return r;
}

/* Leaves in the draft the table's handle on a new bundle. */
static int collect(struct draft *draft, const tcopy_metadatum *metadata, size_t n_metadata,
                   struct error *error)
{
	const tcopy_entry *entries = draft->entries;
	tcopy_client *client = draft->client;
	struct error ignored;
	int r;

	if ((draft->n_entries > 0 && api_require(entries, error) < 0) ||
	    check_entries(client, entries, draft->n_entries, error) < 0 ||
	    settle(client, entries, draft->n_entries, error) < 0 ||
	    join_metadata(draft, metadata, n_metadata, error) < 0)
		return -1;

	do
		r = send_part(draft, error);
	while (r == 0 &&
	       (has_entries_left(draft) || draft->n_metadata_sent < draft->metadata_bytes));
	free(draft->metadata);

	if (r < 0)
		handle_delete(client, draft->bundle, &ignored);
	return r;
}

static int set_target(Tcopy__Publish *message, const char *name,
                      const tcopy_publish_options *options, struct error *error)
{
	if (options->evict > TCOPY_EVICT_CACHE)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "evict is %" PRIu64 ", which is no tcopy_eviction",
		                 options->evict);

	message->name = wire_from_string(name);
	message->conditional = options->if_version != NULL;
	message->if_version = options->if_version ? *options->if_version : 0;
	message->ephemeral = options->ephemeral;
	message->evict = (Tcopy__Eviction)options->evict;
	message->persistent = options->persistent != 0;
	return 0;
}

int publish_try(tcopy_client *client, const char *name, const tcopy_publish_options *options,
                struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Publish message = TCOPY__PUBLISH__INIT;

	if (set_target(&message, name, options, error) < 0 ||
	    locks_guard(client, name, &(struct exchange){ 0 }, error) < 0)
		return -1;

	WIRE_SET_REQUEST(&request, PUBLISH, publish, &message);
	return link_command(&client->link, &request, error);
}

int publish_bundle(tcopy_client *client, const char *name, uint64_t bundle,
                   const tcopy_publish_options *options, const char *source, uint64_t *version,
                   struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Publish message = TCOPY__PUBLISH__INIT;
	struct exchange exchange = { 0 };
	int r;

	if (set_target(&message, name, options, error) < 0 ||
	    locks_guard(client, name, &exchange, error) < 0)
		return -1;

	if (options->ephemeral)
		client->has_presence = true;
	message.bundle = bundle;
	message.source = wire_from_string(source);
	WIRE_SET_REQUEST(&request, PUBLISH, publish, &message);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_BUNDLE, &exchange, error);
	if (r == 0 && version)
		*version = exchange.reply->bundle->version;
	exchange_deinit(&client->link, &exchange);
	return r;
}

/* A lock that was lost is named before the tensors that went with it. */
static int publish_draft(struct draft *draft, const char *name,
                         const tcopy_publish_options *options, const char *source,
                         uint64_t *version, struct error *error)
{
	struct error ignored;
	int r;

	if (locks_guard(draft->client, name, &(struct exchange){ 0 }, error) < 0 ||
	    collect(draft, options->metadata, options->n_metadata, error) < 0)
		return -1;

	r = publish_bundle(draft->client, name, draft->bundle, options, source, version, error);
	handle_delete(draft->client, draft->bundle, &ignored);
	return r;
}

int publish_with_source(tcopy_client *client, const char *name, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_publish_options *options, const char *source,
                        uint64_t *version, struct error *error)
{
	struct draft draft = { .client = client, .entries = entries, .n_entries = n_entries };

	return publish_draft(&draft, name, options, source, version, error);
}

int publish_update(tcopy_client *client, const char *name, const tcopy_entry *entries,
                   size_t n_entries, const struct kept_entries *kept,
                   const tcopy_publish_options *options, uint64_t *version, struct error *error)
{
	struct draft draft = {
		.client = client, .entries = entries, .n_entries = n_entries, .kept = *kept
	};

	return publish_draft(&draft, name, options, "", version, error);
}

tcopy_status tcopy_publish(tcopy_client *client, const char *name, const tcopy_entry *entries,
                           size_t n_entries, const tcopy_publish_options *options,
                           uint64_t *version)
{
	tcopy_publish_options chosen;
	struct own_entries own = { .client = client };
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    api_read_struct(&chosen, options, &error) < 0)
		return api_return(-1, &error);

	r = chosen.never_copy ? 0 : own_entries_init(&own, entries, n_entries, &error);
	if (r == 0)
		r = publish_with_source(client, name, own.entries ? own.entries : entries,
		                        n_entries, &chosen, "", version, &error);
	own_entries_deinit(&own);
	return api_return(r, &error);
}

tcopy_status tcopy_bundle_create(tcopy_client *client, const tcopy_entry *entries, size_t n_entries,
                                 const tcopy_bundle_options *options, tcopy_bundle **bundle)
{
	struct draft draft = { .client = client, .entries = entries, .n_entries = n_entries };
	Tcopy__ReadBundle read = TCOPY__READ_BUNDLE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	tcopy_bundle_options chosen;
	struct error error;

	if (api_require(client, &error) < 0 || api_require(bundle, &error) < 0 ||
	    api_read_struct(&chosen, options, &error) < 0 ||
	    collect(&draft, chosen.metadata, chosen.n_metadata, &error) < 0)
		return api_return(-1, &error);

	read.bundle = draft.bundle;
	WIRE_SET_REQUEST(&request, READ_BUNDLE, read_bundle, &read);
	return api_return(bundle_fetch(client, read.bundle, &request, bundle, &error), &error);
}

tcopy_status tcopy_unpublish(tcopy_client *client, const char *name)
{
	Tcopy__Unpublish message = TCOPY__UNPUBLISH__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	struct exchange exchange = { 0 };
	struct error error;
	int r;

	if (api_require(client, &error) < 0 || api_check_name(name, &error) < 0 ||
	    locks_guard(client, name, &exchange, &error) < 0)
		return api_return(-1, &error);

	message.name = wire_from_string(name);
	WIRE_SET_REQUEST(&request, UNPUBLISH, unpublish, &message);
	r = link_start(&client->link, &request, &exchange, &error);
	return api_return(link_finish(&client->link, &exchange, r, &error), &error);
}
