/* Publish, unpublish and list. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/deletion.h"
#include "daemon/store/publishing.h"

/* As many of the longest names as fit a part, with so many bytes of sources and one more. */
#define NAMES_PER_PART 512
#define SOURCE_BYTES_PER_PART (256 * KIB)

struct publish_call {
	struct publishing publishing;
	struct call call;
	uint64_t if_version;
	struct wire_text name;
	struct wire_source source;
};

struct unpublish_call {
	struct deletion deletion;
	struct call call;
	struct wire_text name;
};

/* The memory of a row of a listing. */
struct name_row {
	Tcopy__Names__Name message;
	char tier[48];
};

static void on_published(struct publishing *publishing, uint64_t version,
                         const struct error *failure)
{
	struct publish_call *publish = CONTAINER_OF(publishing, struct publish_call, publishing);

	if (failure)
		call_fail(&publish->call, failure);
	else
		call_reply_with_version(&publish->call, version);
	free(publish);
}

static int decode(const struct call *call, const Tcopy__Publish *message,
                  struct publish_call *publish, struct error *error)
{
	publish->call = *call;
	publish->if_version = message->if_version;
	publish->publishing = (struct publishing){
		.session = call->session,
		.name = publish->name.chars,
		.source = publish->source.chars,
		.if_version = message->conditional ? &publish->if_version : NULL,
		.is_ephemeral = message->ephemeral,
		.policy = { (enum eviction)message->evict, message->persistent != 0 },
		.done = on_published,
	};
	if ((unsigned)message->evict > EVICTION_CACHE)
		return error_set(error, ERROR_INVALID_ARGUMENT, "%d is no way to evict",
		                 message->evict);
	if (wire_to_name(message->name, &publish->name, error) < 0)
		return -1;
	return wire_to_source(message->source, &publish->source, error);
}

static int try_publishing(const struct call *call, const Tcopy__Publish *message,
                          struct error *error)
{
	struct publish_call publish;

	if (decode(call, message, &publish, error) < 0 ||
	    publishing_check(&publish.publishing, error) < 0)
		return -1;

	call_succeed(call);
	return 0;
}

int request_publish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Publish *message = request->publish;
	struct publish_call *publish;
	struct handle *handle;
	int r;

	if (message->bundle == 0)
		return try_publishing(call, message, error);
	publish = malloc(sizeof(*publish));
	if (!publish)
		return error_no_memory(error);

	r = decode(call, message, publish, error);
	if (r == 0)
		r = handles_find_bundle(&call->session->handles, message->bundle, &handle, error);
	if (r == 0)
		r = call_seal(call, handle_bundle(handle), error);
	if (r == 0)
		r = publishing_start(&publish->publishing, &handle->grant, error);
	if (r != 0)
		free(publish);
	return r;
}

static void on_deleted(struct deletion *deletion, const struct error *failure)
{
	struct unpublish_call *unpublish = CONTAINER_OF(deletion, struct unpublish_call, deletion);

	if (failure)
		call_fail(&unpublish->call, failure);
	else
		call_succeed(&unpublish->call);
	free(unpublish);
}

int request_unpublish(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct unpublish_call *unpublish = malloc(sizeof(*unpublish));

	if (!unpublish)
		return error_no_memory(error);
	if (wire_to_name(request->unpublish->name, &unpublish->name, error) < 0) {
		free(unpublish);
		return -1;
	}

	unpublish->call = *call;
	unpublish->deletion = (struct deletion){ call->session, unpublish->name.chars,
		                                 .done = on_deleted };
	deletion_start(&unpublish->deletion);
	return 0;
}

static void describe_tier(struct name_row *row, const struct name *name)
{
	const struct version *version = name->version;
	Tcopy__Names__Name *message = &row->message;

	snprintf(row->tier, sizeof(row->tier), "%.*s", (int)sizeof(row->tier) - 1,
	         name_tier_text(name).chars);
	message->tier = wire_from_string(row->tier);
	if (version->move) {
		message->moving_to = wire_from_string(version->move->destination.chars);
		message->moved_bytes = MIN(version->move->progress.n_bytes, message->bytes);
	}
	message->readers = version->n_readers;
	message->idle_ms = version->n_readers > 0 ? 0 : (uint64_t)(now_ms() - version->last_use_ms);
	message->evict = (Tcopy__Eviction)version->policy.evict;
	message->persistent = version->policy.is_persistent;
	message->disk_bytes = stored_count_file_bytes(name->stored);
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
	const struct name *name = first_listed(&call->daemon->store.names, list);
	Tcopy__Names__Name *pointers[NAMES_PER_PART];
	struct name_row rows[NAMES_PER_PART];
	Tcopy__Names part = TCOPY__NAMES__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	uid_t uid = call->session->peer.uid;
	size_t n_source_bytes = 0;

	part.names = pointers;
	while (name && part.n_names < NAMES_PER_PART && n_source_bytes < SOURCE_BYTES_PER_PART) {
		Tcopy__Names__Name *row = &rows[part.n_names].message;

		tcopy__names__name__init(row);
		row->name = wire_from_string(name->chars);
		row->version = name->version->number;
		row->edition = name->version->id;
		row->tensors = name->bundle ? bundle_count(name->bundle) : name->stored->n_entries;
		row->bytes = name_count_bytes(name);
		describe_tier(&rows[part.n_names], name);
		row->owner = name->owner;
		row->own = uid == name->owner;
		/* A path may say more than its owner wants others to know. */
		if (uid == name->owner || uid == 0) {
			row->source = wire_from_string(name->version->source);
			row->first_source =
				wire_from_string(list->only.len ? name->version->first_source : "");
		}
		n_source_bytes += row->source.len;
		pointers[part.n_names++] = row;
		name = list->only.len ? NULL : table_next(&name->link);
	}
	part.cursor = name ? name->id : 0;
	if (name)
		call->daemon->store.names.bookmark = name;

	WIRE_SET_REPLY(&reply, NAMES, names, &part);
	call_reply(call, &reply);
	return 0;
}
