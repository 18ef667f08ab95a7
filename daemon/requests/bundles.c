/* Bundles come from a client and go to one in parts, each of which fits a frame. */
#include <inttypes.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"
#include "proto/arena.h"

_Static_assert(WIRE_MAX_BUNDLE_ENTRIES == BUNDLE_MAX_ENTRIES, "the library refuses it first");

/* On the wire, without its key: some twenty fields, and two numbers for each dimension. */
#define ENTRY_MAX_BYTES(rank) (160 + 20 * (rank))

struct entry_message {
	Tcopy__Bundle__Entry entry;
	struct tensor_message tensor;
};

static int add_entry(struct bundle *bundle, const struct handles *handles,
                     const Tcopy__Collect__Entry *entry, struct error *error)
{
	struct handle *handle;
	struct wire_text key;

	if (wire_to_key(entry->key, &key, error) < 0)
		return -1;
	if (handles_find_tensor(handles, entry->handle, &handle, error) < 0)
		return error_prefix(error, "the key %s", text_quote(key.chars).chars);
	return bundle_add(bundle, key.chars, handle->grant.tensor, handle->grant.writable, error);
}

static int add_part(struct bundle *bundle, const struct handles *handles,
                    const Tcopy__Collect *collect, struct error *error)
{
	if (collect->n_entries > WIRE_PART_ENTRIES)
		return error_set(error, ERROR_LIMIT,
		                 "one part has %zu entries, but the limit is %d",
		                 collect->n_entries, WIRE_PART_ENTRIES);
	if (bundle->metadata_bytes + collect->metadata.len > WIRE_MAX_METADATA_BYTES)
		return error_set(error, ERROR_LIMIT, "the metadata is past the limit of %d bytes",
		                 WIRE_MAX_METADATA_BYTES);

	for (size_t i = 0; i < collect->n_entries; i++)
		if (add_entry(bundle, handles, collect->entries[i], error) < 0)
			return -1;
	return bundle_add_metadata(bundle, collect->metadata.data, collect->metadata.len, error);
}

static int find_or_start(struct handles *handles, uint64_t id, struct handle **handlep,
                         struct error *error)
{
	struct bundle *bundle;
	int r;

	if (id != 0) {
		if (handles_find_bundle(handles, id, handlep, error) < 0)
			return -1;
		if ((*handlep)->grant.bundle->sealed)
			return error_set(error, ERROR_CONFLICT,
			                 "bundle %" PRIu64 " is in use, and cannot change", id);
		return 0;
	}

	if (bundle_new(handles->account, &bundle, error) < 0)
		return -1;
	r = handles_add(handles, &(struct grant){ .bundle = bundle, .writable = true }, handlep,
	                error);
	bundle_unref(bundle);
	return r;
}

int request_collect(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct handles *handles = &call->connection->handles;
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct handle *handle;

	if (find_or_start(handles, request->collect->bundle, &handle, error) < 0)
		return -1;
	if (add_part(handle->grant.bundle, handles, request->collect, error) < 0) {
		handles_delete(handles, handle->id);
		return -1;
	}

	message.handle = handle->id;
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply(call, &reply);
	return 0;
}

/* Makes a handle for each entry from @first on that fits @part, and takes their size off @room. */
static int fill_entries(Tcopy__Bundle *part, struct arena *arena, struct handles *handles,
                        const struct handle *from, size_t first, int64_t *room, struct error *error)
{
	size_t count = MIN(from->grant.bundle->n_entries - first, WIRE_PART_ENTRIES);
	struct entry_message *messages = arena_allocate(arena, count * sizeof(*messages));

	part->entries = arena_allocate(arena, count * sizeof(Tcopy__Bundle__Entry *));
	if (!messages || !part->entries)
		return error_no_memory(error);

	for (size_t i = 0; *room > 0 && i < count; i++) {
		const struct bundle_entry *entry = from->grant.bundle->entries[first + i];
		struct grant grant = { .tensor = entry->tensor,
			               .edition = from->grant.edition,
			               .writable = from->grant.writable && entry->writable };
		struct handle *handle;

		if (handles_add(handles, &grant, &handle, error) < 0)
			return -1;
		tensor_message_init(&messages[i].tensor, handle);
		tcopy__bundle__entry__init(&messages[i].entry);
		messages[i].entry.key = wire_from_string(entry->key);
		messages[i].entry.tensor = &messages[i].tensor.tensor;
		part->entries[part->n_entries++] = &messages[i].entry;
		*room -= (int64_t)messages[i].entry.key.len +
		         ENTRY_MAX_BYTES(entry->tensor->layout.rank);
	}
	return 0;
}

static int reply_with_part(const struct call *call, const struct handle *from, size_t first_entry,
                           size_t first_byte, struct error *error)
{
	struct handles *handles = &call->connection->handles;
	const struct bundle *bundle = from->grant.bundle;
	Tcopy__Bundle part = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	int64_t room = WIRE_PART_BYTES;
	struct arena arena = { 0 };
	int r = fill_entries(&part, &arena, handles, from, first_entry, &room, error);

	if (r < 0) {
		for (size_t i = 0; i < part.n_entries; i++)
			handles_delete(handles, part.entries[i]->tensor->handle);
	} else {
		part.handle = from->id;
		if (from->grant.edition) {
			part.name = wire_from_string(from->grant.edition->name);
			part.version = from->grant.edition->version;
			part.edition = from->grant.edition->id;
		}
		part.total_entries = bundle->n_entries;
		part.total_metadata_bytes = bundle->metadata_bytes;
		part.metadata.len = MIN(bundle->metadata_bytes - first_byte, (size_t)MAX(room, 0));
		if (part.metadata.len > 0)
			part.metadata.data = (uint8_t *)bundle->metadata + first_byte;
		WIRE_SET_REPLY(&reply, BUNDLE, bundle, &part);
		call_reply(call, &reply);
	}
	arena_deinit(&arena);
	return r;
}

int call_reply_with_bundle(const struct call *call, const struct grant *grant, struct error *error)
{
	struct handles *handles = &call->connection->handles;
	struct handle *handle;

	if (handles_add(handles, grant, &handle, error) < 0)
		return -1;
	if (reply_with_part(call, handle, 0, 0, error) < 0) {
		handles_delete(handles, handle->id);
		return -1;
	}
	return 0;
}

int request_open(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	const Tcopy__Open *open = request->open;
	struct wire_text text;
	struct name *name;

	if (wire_to_name(open->name, &text, error) < 0 ||
	    names_find(&connection->server->names, text.chars, &name, error) < 0)
		return -1;
	if (name->edition->version <= open->newer_than)
		return error_set(error, ERROR_TIMEOUT,
		                 "%s is at version %" PRIu64 ", which is not newer than %" PRIu64,
		                 text_quote(text.chars).chars, name->edition->version,
		                 open->newer_than);
	if (bundle_check_access(name->bundle, &connection->peer, open->writable, error) < 0 ||
	    (open->writable && bundle_check_writable(name->bundle, error) < 0))
		return error_prefix(error, "cannot open %s", text_quote(text.chars).chars);

	return call_reply_with_bundle(
		call, &(struct grant){ NULL, name->bundle, name->edition, open->writable }, error);
}

int request_read_bundle(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__ReadBundle *read = request->read_bundle;
	struct handle *handle;

	if (handles_find_bundle(&call->connection->handles, read->bundle, &handle, error) < 0 ||
	    bundle_seal(handle->grant.bundle, error) < 0)
		return -1;
	if (read->first_entry > handle->grant.bundle->n_entries ||
	    read->first_metadata_byte > handle->grant.bundle->metadata_bytes)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "entry %" PRIu64 " and metadata byte %" PRIu64
		                 " are past the bundle's %zu and %zu",
		                 read->first_entry, read->first_metadata_byte,
		                 handle->grant.bundle->n_entries,
		                 handle->grant.bundle->metadata_bytes);
	return reply_with_part(call, handle, read->first_entry, read->first_metadata_byte, error);
}
