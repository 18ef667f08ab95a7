/* Create. */
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/creation.h"

struct create_call {
	struct call call;
	struct creation creation;
	bool is_brief;
	char *values;
	struct creation_item items[];
};

static int reply_with_handles(const struct create_call *create, struct error *error)
{
	const struct creation *creation = &create->creation;
	const struct call *call = &create->call;
	struct handle *handles[WIRE_BATCH_ENTRIES];

	for (size_t i = 0; i < creation->n_items; i++) {
		struct grant grant = { &creation->items[i].tensor->object, NULL, true };

		if (handles_add(&call->session->handles, &grant, &handles[i], error) == 0)
			continue;
		while (i > 0)
			handles_delete(&call->session->handles, handles[--i]->id);
		return -1;
	}
	if (!create->is_brief)
		return call_reply_with_tensors(call, handles, creation->n_items, error);
	call_reply_briefly(call, handles, creation->n_items);
	return 0;
}

static void on_created(struct creation *creation, struct error *failure)
{
	struct create_call *create = CONTAINER_OF(creation, struct create_call, creation);
	struct error error;

	if (failure)
		call_fail_on(&create->call, creation->served->device, failure);
	else if (session_is_open(create->call.session) && reply_with_handles(create, &error) < 0)
		call_fail(&create->call, &error);

	for (size_t i = 0; i < creation->n_items; i++)
		tensor_unref(create->items[i].tensor);
	session_release(create->call.session);
	free(create->values);
	free(create);
}

/* The request's memory is gone by the time they are written. */
static int keep_values(struct create_call *create, struct creation_item *item,
                       ProtobufCBinaryData values, size_t *n_kept, struct error *error)
{
	size_t n_bytes = align_up(values.len, 4);

	if (device_is_host(create->creation.served->device) ||
	    (int64_t)values.len != layout_span(&item->layout).end ||
	    n_bytes > SMALL_WRITE_MAX_BYTES || *n_kept + n_bytes > WIRE_INLINE_BYTES)
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"%zu bytes of values for %s: they must fill a GPU tensor of at most "
			"%d bytes, and total at most %d",
			values.len, layout_text(&item->layout).chars, SMALL_WRITE_MAX_BYTES,
			WIRE_INLINE_BYTES);
	if (!create->values)
		create->values = calloc(create->creation.n_items, SMALL_WRITE_MAX_BYTES);
	if (!create->values)
		return error_no_memory(error);

	item->values = memcpy(create->values + *n_kept, values.data, values.len);
	*n_kept += n_bytes;
	return 0;
}

static int decode(struct create_call *create, const Tcopy__Create *message, struct error *error)
{
	struct creation *creation = &create->creation;
	size_t n_kept = 0;

	create->is_brief = message->brief;
	creation->devices = &create->call.daemon->devices;
	creation->key.pinned = message->pinned != 0;
	creation->is_zeroed = !message->uninitialised;
	creation->n_later_bytes = MIN(message->later_bytes, LAYOUT_MAX_BYTES);
	creation->items = create->items;
	creation->n_items = message->n_items;
	creation->done = on_created;
	if (wire_to_sharing(message->sharing, &creation->key.sharing, error) < 0 ||
	    call_place(&create->call, message->device, message->mode, &creation->served,
	               &creation->key.ownership, error) < 0)
		return -1;

	for (size_t i = 0; i < message->n_items; i++) {
		const Tcopy__Create__Item *item = message->items[i];

		if (wire_to_layout(item->layout, &create->items[i].layout, error) < 0 ||
		    (item->values.len > 0 &&
		     keep_values(create, &create->items[i], item->values, &n_kept, error) < 0))
			return -1;
	}
	return 0;
}

int request_create(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	size_t n_items = request->create->n_items;
	struct create_call *create;

	if (n_items == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a create needs at least one layout");
	if (wire_check_batch(n_items, error) < 0)
		return -1;
	create = calloc(1, sizeof(*create) + n_items * sizeof(struct creation_item));
	if (!create)
		return error_no_memory(error);

	create->call = *call;
	session_hold(call->session);
	if (decode(create, request->create, error) < 0 ||
	    creation_start(&create->creation, error) < 0) {
		session_release(call->session);
		free(create->values);
		free(create);
		return -1;
	}
	return 0;
}
