/* Publish, unpublish and list. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"
#include "src/base/log.h"

/* As many of the longest names as fit a part, with so many bytes of sources and one more. */
#define NAMES_PER_PART 512
#define SOURCE_BYTES_PER_PART (256 * KIB)

/* A publish may have to wait until the keeper has its segments. It takes effect only then. */
struct publishing {
	struct barrier barrier;
	struct call call;
	struct publication publication;
	uint64_t if_version;
	struct record *record;
	struct wire_text name;
	struct wire_source source;
};

static void publishing_free(struct publishing *publishing)
{
	record_free(&publishing->call.connection->server->recovery, publishing->record);
	bundle_unref(publishing->publication.bundle);
	free(publishing);
}

static int take_effect(struct publishing *publishing, struct error *error)
{
	struct publication *publication = &publishing->publication;
	struct connection *connection = publishing->call.connection;
	struct server *server = connection->server;

	if (!connection_is_open(connection))
		return error_set(error, ERROR_DISCONNECTED, "the client is gone");
	if (names_prepare(&server->names, publication, error) < 0)
		return -1;
	if (version_file_raise(&server->recovery.version_file, publication->edition->version,
	                       error) < 0 ||
	    record_write(&server->recovery, publishing->record, publication, error) < 0) {
		names_abandon(&server->names, publication);
		return -1;
	}

	publishing->record = NULL;
	names_commit(publication);
	waits_announce(server, publication->name, publication->edition->version);
	log_info("pid %d (uid %u) published %s, version %" PRIu64 ": %zu tensor%s, %s",
	         connection->peer.pid, connection->peer.uid, text_quote(publication->name).chars,
	         publication->edition->version, publication->bundle->n_entries,
	         publication->bundle->n_entries == 1 ? "" : "s",
	         text_size(publication->bundle->n_bytes).chars);
	call_reply_with_version(&publishing->call, publication->edition->version);
	return 0;
}

static void finish_publishing(struct barrier *barrier, const struct error *failure)
{
	struct publishing *publishing = CONTAINER_OF(barrier, struct publishing, barrier);
	struct connection *connection = publishing->call.connection;
	struct error error;

	if (failure || take_effect(publishing, &error) < 0)
		call_fail(&publishing->call, failure ? failure : &error);
	publishing_free(publishing);
	connection_release(connection);
}

static int publishing_init(struct publishing *publishing, const Tcopy__Publish *publish,
                           struct error *error)
{
	struct connection *connection = publishing->call.connection;
	struct handle *handle;

	if (wire_to_name(publish->name, &publishing->name, error) < 0 ||
	    wire_to_source(publish->source, &publishing->source, error) < 0 ||
	    handles_find_bundle(&connection->handles, publish->bundle, &handle, error) < 0)
		return -1;
	/* Its entries may be writable, which publishing would pass on. */
	if (!handle->grant.writable)
		return error_set(
			error, ERROR_PERMISSION_DENIED,
			"a bundle opened read-only cannot be published: collect its tensors");

	publishing->if_version = publish->if_version;
	publishing->publication = (struct publication){
		.name = publishing->name.chars,
		.bundle = bundle_ref(handle->grant.bundle),
		.publisher = connection->account,
		.source = publishing->source.chars,
		.first_source = publishing->source.chars,
		.if_version = publish->conditional ? &publishing->if_version : NULL,
		.ephemerals = publish->ephemeral ? &connection->ephemeral_names : NULL,
	};
	if (bundle_seal(handle->grant.bundle, error) < 0)
		return -1;
	if (record_new(&connection->server->recovery, handle->grant.bundle, publish->ephemeral,
	               &publishing->record, error) < 0)
		return error_prefix(error, "cannot publish %s",
		                    text_quote(publishing->name.chars).chars);
	return 0;
}

static int try_publishing(const struct call *call, const Tcopy__Publish *publish,
                          struct error *error)
{
	struct wire_text name;

	if (wire_to_name(publish->name, &name, error) < 0 ||
	    names_check(&call->connection->server->names, name.chars, call->connection->peer.uid,
	                publish->conditional ? &publish->if_version : NULL, error) < 0)
		return -1;

	call_succeed(call);
	return 0;
}

int request_publish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct keeper *keeper = &call->connection->server->recovery.keeper;
	struct publishing *publishing;

	if (request->publish->bundle == 0)
		return try_publishing(call, request->publish, error);
	publishing = calloc(1, sizeof(*publishing));
	if (!publishing)
		return error_no_memory(error);

	publishing->call = *call;
	publishing->barrier.done = finish_publishing;
	if (publishing_init(publishing, request->publish, error) < 0) {
		publishing_free(publishing);
		return -1;
	}

	connection_hold(call->connection);
	if (keeper_is_settled(keeper))
		finish_publishing(&publishing->barrier, NULL);
	else
		keeper_await(keeper, &publishing->barrier);
	return 0;
}

int request_unpublish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	struct server *server = connection->server;
	struct wire_text text;
	struct name *name;

	if (wire_to_name(request->unpublish->name, &text, error) < 0 ||
	    names_find(&server->names, text.chars, &name, error) < 0 ||
	    name_check_owner(name, connection->peer.uid, error) < 0)
		return -1;

	record_erase(&server->recovery, name);
	names_remove(&server->names, name);
	log_info("pid %d (uid %u) deleted %s", connection->peer.pid, connection->peer.uid,
	         text_quote(text.chars).chars);
	call_succeed(call);
	return 0;
}

static const struct name *first_listed(const struct names *names, const Tcopy__ListNames *list)
{
	const struct name *name = table_first(&names->table);

	if (list->only.len > 0)
		return table_find(&names->table, list->only.data, list->only.len);
	if (names->bookmark && names->bookmark->id <= list->cursor)
		name = names->bookmark;
	while (name && name->id < list->cursor)
		name = table_next(&name->link);
	return name;
}

int request_list_names(const struct call *call, const Tcopy__Request *request,
                       struct error *error UNUSED)
{
	const Tcopy__ListNames *list = request->list_names;
	const struct name *name = first_listed(&call->connection->server->names, list);
	Tcopy__Names__Name *pointers[NAMES_PER_PART];
	Tcopy__Names__Name rows[NAMES_PER_PART];
	Tcopy__Names part = TCOPY__NAMES__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	uid_t uid = call->connection->peer.uid;
	size_t n_source_bytes = 0;

	part.names = pointers;
	while (name && part.n_names < NAMES_PER_PART && n_source_bytes < SOURCE_BYTES_PER_PART) {
		Tcopy__Names__Name *row = &rows[part.n_names];

		tcopy__names__name__init(row);
		row->name = wire_from_string(name->chars);
		row->version = name->edition->version;
		row->edition = name->edition->id;
		row->tensors = name->bundle->n_entries;
		row->bytes = name->bundle->n_bytes;
		row->owner = name->owner;
		row->own = uid == name->owner;
		/* A path may say more than its owner wants others to know. */
		if (uid == name->owner || uid == 0) {
			row->source = wire_from_string(name->edition->source);
			row->first_source =
				wire_from_string(list->only.len ? name->edition->first_source : "");
		}
		n_source_bytes += row->source.len;
		pointers[part.n_names++] = row;
		name = list->only.len ? NULL : table_next(&name->link);
	}
	part.cursor = name ? name->id : 0;
	if (name)
		call->connection->server->names.bookmark = name;

	WIRE_SET_REPLY(&reply, NAMES, names, &part);
	call_reply(call, &reply);
	return 0;
}
