/* Publish, unpublish and list. */
#include <inttypes.h>

#include "daemon/requests/requests.h"
#include "daemon/server/server.h"
#include "src/base/log.h"

/* As many of the longest names as fit a part. */
#define NAMES_PER_PART 512

void call_reply_with_version(const struct call *call, uint64_t version)
{
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	message.version = version;
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply(call, &reply);
}

int request_publish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	const Tcopy__Publish *publish = request->publish;
	struct publication publication;
	uint64_t version;
	struct handle *handle;
	struct wire_text name;

	if (wire_to_name(publish->name, &name, error) < 0 ||
	    handles_find_bundle(&connection->handles, publish->bundle, &handle, error) < 0)
		return -1;
	/* Its entries may be writable, which publishing would pass on. */
	if (!handle->grant.writable)
		return error_set(
			error, ERROR_PERMISSION_DENIED,
			"a bundle opened read-only cannot be published: collect its tensors");

	publication = (struct publication){
		.name = name.chars,
		.bundle = handle->grant.bundle,
		.uid = connection->peer.uid,
		.if_version = publish->conditional ? &publish->if_version : NULL,
		.ephemerals = publish->ephemeral ? &connection->ephemeral_names : NULL,
	};
	if (names_publish(&connection->server->names, &publication, &version, error) < 0)
		return -1;

	waits_announce(connection->server, name.chars, version);
	log_info("pid %d (uid %u) published %s, version %" PRIu64 ": %zu tensors, %s",
	         connection->peer.pid, connection->peer.uid, text_quote(name.chars).chars, version,
	         handle->grant.bundle->n_entries, text_size(handle->grant.bundle->n_bytes).chars);
	call_reply_with_version(call, version);
	return 0;
}

int request_unpublish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	struct wire_text name;

	if (wire_to_name(request->unpublish->name, &name, error) < 0 ||
	    names_unpublish(&connection->server->names, name.chars, connection->peer.uid, error) <
	            0)
		return -1;

	log_info("pid %d (uid %u) deleted %s", connection->peer.pid, connection->peer.uid,
	         text_quote(name.chars).chars);
	call_succeed(call);
	return 0;
}

static const struct name *first_listed(const struct names *names, const Tcopy__ListNames *list)
{
	const struct name *name = table_first(&names->table);

	if (list->only.len > 0)
		return table_find(&names->table, list->only.data, list->only.len);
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

	part.names = pointers;
	while (name && part.n_names < NAMES_PER_PART) {
		Tcopy__Names__Name *row = &rows[part.n_names];

		tcopy__names__name__init(row);
		row->name = wire_from_string(name->chars);
		row->version = name->edition->version;
		row->tensors = name->bundle->n_entries;
		row->bytes = name->bundle->n_bytes;
		pointers[part.n_names++] = row;
		name = list->only.len ? NULL : table_next(&name->link);
	}
	part.cursor = name ? name->id : 0;

	WIRE_SET_REPLY(&reply, NAMES, names, &part);
	call_reply(call, &reply);
	return 0;
}
