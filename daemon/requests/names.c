/* Publish, unpublish and list. */
#include <inttypes.h>

#include "daemon/requests/requests.h"
#include "daemon/server/server.h"
#include "src/base/log.h"

/* As many of the longest names as fit a part. */
#define NAMES_PER_PART 512

int request_publish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct connection *connection = call->connection;
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct handle *handle;
	struct wire_text name;

	if (wire_to_name(request->publish->name, &name, error) < 0 ||
	    handles_find_bundle(&connection->handles, request->publish->bundle, &handle, error) < 0)
		return -1;
	/* Its entries may be writable, which publishing would pass on. */
	if (!handle->writable)
		return error_set(
			error, ERROR_PERMISSION_DENIED,
			"a bundle opened read-only cannot be published: collect its tensors");
	if (names_publish(&connection->server->names, name.chars, handle->bundle,
	                  connection->peer.uid, &message.version, error) < 0)
		return -1;

	log_info("pid %d (uid %u) published %s, version %" PRIu64 ": %zu tensors, %s",
	         connection->peer.pid, connection->peer.uid, text_quote(name.chars).chars,
	         message.version, handle->bundle->n_entries,
	         text_size(handle->bundle->n_bytes).chars);
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply(call, &reply);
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

int request_list_names(const struct call *call, const Tcopy__Request *request,
                       struct error *error UNUSED)
{
	const struct name *name = table_first(&call->connection->server->names.table);
	Tcopy__Names__Name *pointers[NAMES_PER_PART];
	Tcopy__Names__Name rows[NAMES_PER_PART];
	Tcopy__Names part = TCOPY__NAMES__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;

	while (name && name->id < request->list_names->cursor)
		name = table_next(&name->link);

	part.names = pointers;
	for (; name && part.n_names < NAMES_PER_PART; name = table_next(&name->link)) {
		Tcopy__Names__Name *row = &rows[part.n_names];

		tcopy__names__name__init(row);
		row->name = wire_from_string(name->chars);
		row->version = name->version;
		row->tensors = name->bundle->n_entries;
		row->bytes = name->bundle->n_bytes;
		pointers[part.n_names++] = row;
	}
	part.cursor = name ? name->id : 0;

	WIRE_SET_REPLY(&reply, NAMES, names, &part);
	call_reply(call, &reply);
	return 0;
}
