/* Making, describing and deleting tensors. */
#include <stdio.h>

#include "client/lib/devices.h"
#include "client/lib/handle.h"

static int call_for_tensor(tcopy_client *client, Tcopy__Request *request, tcopy_tensor *tensor,
                           struct error *error)
{
	struct exchange exchange = { 0 };
	int r = link_call(&client->link, request, TCOPY__REPLY__KIND_TENSOR, &exchange, error);

	if (r == 0)
		r = handle_add_tensor(client, exchange.reply->tensor, tensor, error);
	exchange_deinit(&client->link, &exchange);
	return r;
}

tcopy_status tcopy_create(tcopy_client *client, tcopy_dtype dtype, int rank, const int64_t *shape,
                          const tcopy_create_options *options, tcopy_tensor *tensor)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Create create = TCOPY__CREATE__INIT;
	tcopy_create_options chosen;
	Tcopy__Layout wire_layout;
	struct device_id device;
	struct layout layout;
	struct error error;

	if (client_check(client, &error) < 0 || api_require(tensor, &error) < 0 ||
	    api_read_struct(&chosen, sizeof(chosen), options, &error) < 0 ||
	    layout_init(&layout, dtype, rank, shape, chosen.strides, 0, &error) < 0 ||
	    devices_resolve(client, chosen.device, &device, &error) < 0)
		return api_return(-1, &error);

	wire_layout = wire_from_layout(&layout);
	create.layout = &wire_layout;
	create.device = wire_from_device_id(&device);
	create.mode = chosen.mode;
	create.sharing = (Tcopy__Sharing)chosen.sharing;
	create.uninitialised = chosen.uninitialised;
	WIRE_SET_REQUEST(&request, CREATE, create, &create);
	return api_return(call_for_tensor(client, &request, tensor, &error), &error);
}

tcopy_status tcopy_reinterpret(tcopy_client *client, tcopy_tensor base, int rank,
                               const int64_t *shape, const tcopy_reinterpret_options *options,
                               tcopy_tensor *view)
{
	Tcopy__Reinterpret reinterpret = TCOPY__REINTERPRET__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	tcopy_reinterpret_options chosen;
	Tcopy__Layout wire_layout;
	struct handle *handle;
	struct layout layout;
	struct error error;
	int r;

	if (api_require(view, &error) < 0 ||
	    api_read_struct(&chosen, sizeof(chosen), options, &error) < 0 ||
	    handle_get(client, base, &handle, &error) < 0)
		return api_return(-1, &error);

	r = layout_init(&layout, chosen.dtype ? chosen.dtype : handle->layout.dtype, rank, shape,
	                chosen.strides, chosen.offset, &error);
	if (r == 0) {
		wire_layout = wire_from_layout(&layout);
		reinterpret.handle = handle->id;
		reinterpret.layout = &wire_layout;
		WIRE_SET_REQUEST(&request, REINTERPRET, reinterpret, &reinterpret);
		r = call_for_tensor(client, &request, view, &error);
	}
	handle_put(client, handle);
	return api_return(r, &error);
}

tcopy_status tcopy_delete(tcopy_client *client, tcopy_tensor tensor)
{
	struct error error;

	if (client_check(client, &error) < 0)
		return api_return(-1, &error);
	return api_return(handle_delete(client, tensor.id, &error), &error);
}

tcopy_status tcopy_delete_all(tcopy_client *client)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Delete nothing = TCOPY__DELETE__INIT;
	struct error error;

	if (client_check(client, &error) < 0)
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
	snprintf(full.device, sizeof(full.device), "%.47s", device_id_text(&handle->device).chars);
	full.storage_id = handle->storage;
	full.storage_bytes = handle->storage_bytes;
	full.owner = handle->owner;
	full.group = handle->group;
	full.mode = handle->mode;
	full.sharing = (tcopy_sharing)handle->sharing;
	full.writable = handle->writable;
	handle_put(client, handle);
	return api_return(api_write_struct(info, &full, sizeof(full), &error), &error);
}

static int inspect(tcopy_client *client, const struct handle *handle, struct exchange *exchange,
                   struct error *error)
{
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Inspect message = TCOPY__INSPECT__INIT;

	message.handle = handle->id;
	WIRE_SET_REQUEST(&request, INSPECT, inspect, &message);
	return link_call(&client->link, &request, TCOPY__REPLY__KIND_INSPECTION, exchange, error);
}

tcopy_status tcopy_refcount(tcopy_client *client, tcopy_tensor tensor, uint64_t *refcount)
{
	struct exchange exchange = { 0 };
	struct handle *handle;
	struct error error;
	int r;

	if (api_require(refcount, &error) < 0 || handle_get(client, tensor, &handle, &error) < 0)
		return api_return(-1, &error);

	r = inspect(client, handle, &exchange, &error);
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

	r = inspect(client, held, &exchange, &error);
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
