/*
 * A bundle comes from a client in parts, each of which fits a frame, and goes to one as a manifest.
 */
#include <inttypes.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/update.h"

_Static_assert(WIRE_MAX_BUNDLE_ENTRIES == MANIFEST_MAX_ENTRIES &&
                       WIRE_MAX_METADATA_BYTES == MANIFEST_MAX_METADATA_BYTES &&
                       WIRE_MAX_TEXT_BYTES == MANIFEST_MAX_KEY_BYTES,
               "the library refuses it first");

static int add_entry(struct bundle *bundle, const struct handles *handles,
                     const Tcopy__Collect__Entry *entry, struct error *error)
{
	struct handle *handle;
	struct wire_text key;

	if (wire_to_key(entry->key, &key, error) < 0)
		return -1;
	if (handles_find_tensor(handles, entry->handle, &handle, error) < 0)
		return error_prefix(error, "the key %s", text_quote(key.chars).chars);
	return bundle_add_tensor(bundle, key.chars, handle_tensor(handle), handle->grant.writable,
	                         error);
}

static int check_part(const Tcopy__Collect *collect, struct error *error)
{
	size_t count = 0;

	for (size_t i = 0; i < collect->n_entries; i++)
		count += MAX(collect->entries[i]->n_kept, 1);
	if (count > WIRE_PART_ENTRIES)
		return error_set(error, ERROR_LIMIT,
		                 "one part has %zu entries, but the limit is %d", count,
		                 WIRE_PART_ENTRIES);
	return 0;
}

/* @base is NULL if the part names none. */
static int keep_entries(struct bundle *bundle, const struct handle *base,
                        const Tcopy__Collect__Entry *entry, struct error *error)
{
	if (!base)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a part that keeps entries must name their base");
	return update_keep_entries(bundle, handle_bundle(base), entry->first_kept, entry->n_kept,
	                           error);
}

static int add_part(struct handle *draft, const struct session *session,
                    const Tcopy__Collect *collect, struct error *error)
{
	const struct handles *handles = &session->handles;
	struct bundle *bundle = handle_bundle(draft);
	struct handle *base = NULL;

	if (check_part(collect, error) < 0)
		return -1;
	if (collect->base_handle != 0 &&
	    (handles_find_bundle(handles, collect->base_handle, &base, error) < 0 ||
	     update_set_base(draft, collect->bundle == 0, base, session->peer.uid, error) < 0))
		return -1;

	for (size_t i = 0; i < collect->n_entries; i++) {
		const Tcopy__Collect__Entry *entry = collect->entries[i];

		if ((entry->n_kept > 0 ? keep_entries(bundle, base, entry, error)
		                       : add_entry(bundle, handles, entry, error)) < 0)
			return -1;
	}
	return bundle_add_metadata(bundle, collect->metadata.data, collect->metadata.len, error);
}

static int find_or_start(struct session *session, uint64_t id, struct handle **handlep,
                         struct error *error)
{
	struct handles *handles = &session->handles;
	struct bundle *bundle;
	int r;

	if (id != 0) {
		if (handles_find_bundle(handles, id, handlep, error) < 0)
			return -1;
		if (handle_bundle(*handlep)->state != BUNDLE_DRAFT)
			return error_set(error, ERROR_CONFLICT,
			                 "bundle %" PRIu64 " is in use, and cannot change", id);
		return 0;
	}

	if (bundle_new(&session->store->bundles, session->account, &bundle, error) < 0)
		return -1;
	r = handles_add(handles, &(struct grant){ &bundle->object, NULL, true }, handlep, error);
	bundle_unref(bundle);
	return r;
}

int request_collect(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct handles *handles = &call->session->handles;
	Tcopy__Bundle message = TCOPY__BUNDLE__INIT;
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct handle *handle;

	if (find_or_start(call->session, request->collect->bundle, &handle, error) < 0)
		return -1;
	if (add_part(handle, call->session, request->collect, error) < 0) {
		handles_delete(handles, handle->id);
		return -1;
	}

	message.handle = handle->id;
	WIRE_SET_REPLY(&reply, BUNDLE, bundle, &message);
	call_reply(call, &reply);
	return 0;
}

int request_read_bundle(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct handle *handle;
	int r;

	if (call_check_reads_manifests(call, error) < 0 ||
	    handles_find_bundle(&call->session->handles, request->read_bundle->bundle, &handle,
	                        error) < 0)
		return -1;
	r = call_seal(call, handle_bundle(handle), error);
	return r != 0 ? r : call_describe_bundle(call, handle, error);
}

int request_take(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct handles *handles = &call->session->handles;
	const Tcopy__Take *take = request->take;
	struct handle *taken[WIRE_BATCH_ENTRIES];
	struct handle *handle;

	if (wire_check_batch(take->count, error) < 0)
		return -1;
	if (handles_find_bundle(handles, take->bundle, &handle, error) < 0)
		return call->id == 0 ? 0 : -1;
	if (handles_take_entries(handles, handle, take->first_entry, take->count,
	                         take->first_handle, taken, error) < 0)
		return -1;
	return call->id == 0 ? 0 : call_reply_with_tensors(call, taken, take->count, error);
}
