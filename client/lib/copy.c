/* Copies. The daemon runs those between tensors; those with the caller's own memory run here. */
#include "client/lib/import.h"
#include "client/lib/relay.h"
#include "src/device/host/host.h"

/* A copy between a tensor and the caller's memory. */
struct transfer {
	tcopy_client *client;
	struct handle *handle;
	bool to_tensor;
	bool reshape;
	struct layout tensor_layout;
	struct layout array_layout;
	uintptr_t array_address;
};

tcopy_status tcopy_copy(tcopy_client *client, tcopy_tensor destination, tcopy_tensor source,
                        const tcopy_copy_options *options)
{
	Tcopy__Copy__Side dst_side = TCOPY__COPY__SIDE__INIT;
	Tcopy__Copy__Side src_side = TCOPY__COPY__SIDE__INIT;
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Copy copy = TCOPY__COPY__INIT;
	struct handle *dst = NULL;
	struct handle *src = NULL;
	tcopy_copy_options chosen;
	struct error error;
	int r = -1;

	if (api_read_struct(&chosen, sizeof(chosen), options, &error) == 0 &&
	    handle_get(client, destination, &dst, &error) == 0 &&
	    handle_get(client, source, &src, &error) == 0) {
		dst_side.handle = dst->id;
		src_side.handle = src->id;
		copy.destination = &dst_side;
		copy.source = &src_side;
		copy.reshape = chosen.reshape;
		WIRE_SET_REQUEST(&request, COPY, copy, &copy);
		r = link_command(&client->link, &request, &error);
	}
	handle_put(client, src);
	handle_put(client, dst);
	return api_return(r, &error);
}

/* The tensor's storage is taken to be at @base on @device. */
static int transfer_plan(const struct transfer *transfer, struct device *device, uintptr_t base,
                         struct plan *plan, struct error *error)
{
	struct operand tensor = { device, base, &transfer->tensor_layout };
	struct operand array = { transfer->client->host, transfer->array_address,
		                 &transfer->array_layout };

	if (transfer->to_tensor)
		return plan_request(&tensor, &array, transfer->handle->writable, transfer->reshape,
		                    plan, error);
	return plan_request(&array, &tensor, true, transfer->reshape, plan, error);
}

static int transfer_on_host(struct transfer *transfer, struct error *error)
{
	tcopy_client *client = transfer->client;
	struct import *import;
	struct plan plan;
	uintptr_t base;
	int r;

	if (import_get(client, transfer->handle, &import, error) < 0)
		return -1;

	/* The planner sees an overlap only within one mapping, which must be the destination's. */
	base = import->memory.address + transfer->handle->segment_offset;
	import_unify(client, import, transfer->to_tensor ? &base : &transfer->array_address,
	             transfer->to_tensor ? &transfer->array_address : &base);
	r = transfer_plan(transfer, client->host, base, &plan, error);
	if (r == 0 && plan.n_elements > 0)
		host_copy(&plan);
	import_put(client, import);
	return r;
}

static int transfer_run(struct transfer *transfer, struct error *error)
{
	struct plan plan;

	handle_get_layout(transfer->handle, &transfer->tensor_layout);
	if (device_id_is_host(&transfer->handle->device) &&
	    layout_count(&transfer->tensor_layout) > 0)
		return transfer_on_host(transfer, error);

	if (transfer_plan(transfer, NULL, 0, &plan, error) < 0)
		return -1;
	return plan.n_elements > 0 ? relay_copy(transfer->client, transfer->handle, &plan, error)
	                           : 0;
}

static int transfer(tcopy_client *client, tcopy_tensor tensor, const tcopy_array *given,
                    const tcopy_copy_options *options, bool to_tensor, struct error *error)
{
	struct transfer transfer = { .client = client, .to_tensor = to_tensor };
	tcopy_copy_options chosen;
	tcopy_array array;
	int r;

	if (api_read_struct(&chosen, sizeof(chosen), options, error) < 0 ||
	    api_read_struct(&array, sizeof(array), given, error) < 0 ||
	    layout_init(&transfer.array_layout, array.dtype, array.rank, array.shape, array.strides,
	                0, error) < 0 ||
	    (layout_count(&transfer.array_layout) > 0 && api_require(array.data, error) < 0) ||
	    handle_get(client, tensor, &transfer.handle, error) < 0)
		return -1;

	transfer.reshape = chosen.reshape;
	transfer.array_address = (uintptr_t)array.data;
	r = transfer_run(&transfer, error);
	handle_put(client, transfer.handle);
	return r;
}

tcopy_status tcopy_write(tcopy_client *client, tcopy_tensor destination, const tcopy_array *source,
                         const tcopy_copy_options *options)
{
	struct error error;

	if (api_require(source, &error) < 0)
		return api_return(-1, &error);
	return api_return(transfer(client, destination, source, options, true, &error), &error);
}

tcopy_status tcopy_read(tcopy_client *client, const tcopy_array *destination, tcopy_tensor source,
                        const tcopy_copy_options *options)
{
	struct error error;

	if (api_require(destination, &error) < 0)
		return api_return(-1, &error);
	return api_return(transfer(client, source, destination, options, false, &error), &error);
}
