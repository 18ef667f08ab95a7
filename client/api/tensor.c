/* Making, describing and deleting tensors. */
#include <string.h>

#include "client/api/api.h"
#include "client/copy/settle.h"
#include "client/memory/devices.h"
#include "client/memory/parking.h"
#include "client/objects/tensor.h"

tcopy_status tcopy_create(tcopy_client *client, tcopy_dtype dtype, int rank, const int64_t *shape,
                          const tcopy_create_options *options, tcopy_tensor *tensor)
{
	Tcopy__Create__Item item = TCOPY__CREATE__ITEM__INIT;
	Tcopy__Create__Item *items[] = { &item };
	Tcopy__Create create = TCOPY__CREATE__INIT;
	tcopy_create_options chosen;
	Tcopy__Layout wire_layout;
	struct device_id device;
	struct layout layout;
	struct error error;

	if (api_require(client, &error) < 0 || api_require(tensor, &error) < 0 ||
	    api_read_struct(&chosen, options, &error) < 0 ||
	    layout_init(&layout, dtype, rank, shape, chosen.strides, 0, &error) < 0 ||
	    devices_resolve(client, chosen.device, &device, &error) < 0)
		return api_return(-1, &error);

	wire_layout = wire_from_layout(&layout);
	item.layout = &wire_layout;
	create.items = items;
	create.n_items = 1;
	create.device = wire_from_device_id(&device);
	create.mode = chosen.mode;
	create.sharing = (Tcopy__Sharing)chosen.sharing;
	create.uninitialised = chosen.uninitialised;
	create.pinned = chosen.pinned;
	return api_return(tensors_create(client, &create, tensor, &error), &error);
}

static int reinterpret_layout(const struct packed_layout *base, int rank, const int64_t *shape,
                              const tcopy_reinterpret_options *options, struct layout *layout,
                              struct error *error)
{
	if (layout_init(layout, options->dtype ? options->dtype : base->dtype, rank, shape,
	                options->strides, options->offset, error) < 0)
		return -1;
	if (base->flags && layout->dtype != base->dtype)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a conjugated or negated %s cannot be read as %s: copy it first",
		                 dtype_name(base->dtype), dtype_name(layout->dtype));
	return layout_set_flags(layout,
	                        options->conjugate != ((base->flags & LAYOUT_CONJUGATE) != 0),
	                        options->negate != ((base->flags & LAYOUT_NEGATE) != 0), error);
}

/* A view may be taken in the middle of a graph's capture, so it leaves mappings parked. */
static int make_view(tcopy_client *client, const struct handle *base, const struct layout *layout,
                     tcopy_tensor *view, struct error *error)
{
	bool before = parking_keep(true);
	int r = tensor_view(client, base, layout, view, error);

	parking_keep(before);
	return r;
}

tcopy_status tcopy_reinterpret(tcopy_client *client, tcopy_tensor base, int rank,
                               const int64_t *shape, const tcopy_reinterpret_options *options,
                               tcopy_tensor *view)
{
	tcopy_reinterpret_options chosen;
	struct handle *handle;
	struct layout layout;
	struct error error;
	int r;

	if (api_require(view, &error) < 0 || api_read_struct(&chosen, options, &error) < 0 ||
	    handle_get(client, base, &handle, &error) < 0)
		return api_return(-1, &error);

	r = reinterpret_layout(&handle->layout, rank, shape, &chosen, &layout, &error);
	if (r == 0)
		r = make_view(client, handle, &layout, view, &error);
	handle_put(client, handle);
	return api_return(r, &error);
}

tcopy_status tcopy_slice(tcopy_client *client, tcopy_tensor base, int dimension, int64_t start,
                         int64_t stop, int64_t step, tcopy_tensor *view)
{
	struct handle *handle;
	struct layout layout;
	struct error error;
	int r;

	if (api_require(view, &error) < 0 || handle_get(client, base, &handle, &error) < 0)
		return api_return(-1, &error);

	handle_get_layout(handle, &layout);
	layout.offset = 0;
	r = layout_slice(&layout, dimension, start, stop, step, &error);
	if (r == 0)
		r = make_view(client, handle, &layout, view, &error);
	handle_put(client, handle);
	return api_return(r, &error);
}

tcopy_status tcopy_retain(tcopy_client *client, tcopy_tensor tensor)
{
	struct error error;

	return api_return(handle_retain(client, tensor, &error), &error);
}

tcopy_status tcopy_delete(tcopy_client *client, tcopy_tensor tensor)
{
	struct error error;

	if (api_require(client, &error) < 0)
		return api_return(-1, &error);
	return api_return(handle_delete(client, tensor.id, &error), &error);
}

tcopy_status tcopy_delete_all(tcopy_client *client)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Delete nothing = TCOPY__DELETE__INIT;
	struct error error;

	if (api_require(client, &error) < 0)
		return api_return(-1, &error);

	/* The deletes go out ahead of this request, so its reply answers for them. */
	handles_delete_all(client);
	WIRE_SET_REQUEST(&request, DELETE, delete_, &nothing);
	return api_return(link_command(&client->link, &request, &error), &error);
}

tcopy_status tcopy_describe(tcopy_client *client, tcopy_tensor tensor, tcopy_tensor_info *info)
{
	tcopy_tensor_info full;
	struct handle *handle;
	struct layout layout;
	struct error error;

	if (api_require(info, &error) < 0 || handle_get(client, tensor, &handle, &error) < 0)
		return api_return(-1, &error);

	handle_get_layout(handle, &layout);
	memset(&full, 0, sizeof(full));
	full.dtype = (tcopy_dtype)layout.dtype;
	full.rank = (int)layout.rank;
	memcpy(full.shape, layout.shape, layout.rank * sizeof(int64_t));
	memcpy(full.strides, layout.strides, layout.rank * sizeof(int64_t));
	full.offset = layout.offset;
	memccpy(full.device, device_id_text(&handle->device).chars, 0, sizeof(full.device) - 1);
	full.storage_id = handle->storage;
	full.storage_bytes = handle->storage_bytes;
	full.owner = handle->owner;
	full.group = handle->group;
	full.mode = handle->mode;
	full.sharing = (tcopy_sharing)handle->sharing;
	full.writable = handle->writable;
	full.conjugate = (layout.flags & LAYOUT_CONJUGATE) != 0;
	full.negate = (layout.flags & LAYOUT_NEGATE) != 0;
	full.pinned = handle->pinned;
	full.borrowed = handle->borrowed;
	handle_put(client, handle);
	return api_return(api_write_struct(info, &full, &error), &error);
}

tcopy_status tcopy_refcount(tcopy_client *client, tcopy_tensor tensor, uint64_t *refcount)
{
	struct exchange exchange = { 0 };
	struct handle *handle;
	struct error error;
	int r;

	if (api_require(refcount, &error) < 0 || handle_get(client, tensor, &handle, &error) < 0)
		return api_return(-1, &error);

	r = handle_inspect(client, handle, &exchange, &error);
	if (r == 0)
		*refcount = exchange.reply->inspection->refcount;
	exchange_deinit(&client->link, &exchange);
	handle_put(client, handle);
	return api_return(r, &error);
}

tcopy_status tcopy_ipc_handle(tcopy_client *client, tcopy_tensor tensor,
                              unsigned char handle[TCOPY_IPC_HANDLE_SIZE], uint64_t *byte_offset)
{
	struct exchange exchange = { 0 };
	struct handle *held;
	struct error error;
	int r;

	if (api_require(handle, &error) < 0 || api_require(byte_offset, &error) < 0 ||
	    handle_get(client, tensor, &held, &error) < 0)
		return api_return(-1, &error);

	r = settle(client, &(tcopy_entry){ .tensor = tensor }, 1, &error);
	if (r == 0)
		r = handle_inspect(client, held, &exchange, &error);
	if (r == 0 && exchange.reply->inspection->ipc_handle.len != TCOPY_IPC_HANDLE_SIZE)
		r = error_set(&error, ERROR_UNSUPPORTED, "the tensor has no IPC handle: %s",
		              held->segment ? "create it on a GPU, with sharing ipc"
		                            : "it has no bytes");
	if (r == 0) {
		memcpy(handle, exchange.reply->inspection->ipc_handle.data, TCOPY_IPC_HANDLE_SIZE);
		*byte_offset = handle_byte_offset(held);
	}
	exchange_deinit(&client->link, &exchange);
	handle_put(client, held);
	return api_return(r, &error);
}
