/* Lends the caller's own GPU memory to the daemon. */
#include "client/api/api.h"
#include "client/api/operand.h"
#include "client/copy/fence.h"
#include "client/memory/devices.h"
#include "client/memory/import.h"

static int check_layout(const struct layout *layout, struct error *error)
{
	if (layout_count(layout) == 0)
		return error_set(error, ERROR_UNSUPPORTED, "it has no memory to share: use put");
	if (layout_check_fits(layout, UINT64_MAX, error) < 0)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "a tensor cannot have a negative stride: copy it with put");
	return 0;
}

static int adopt(tcopy_client *client, const struct end *array, const struct layout *layout,
                 const tcopy_adopt_options *options, tcopy_tensor *tensor, tcopy_fence **returned,
                 struct error *error)
{
	Tcopy__Layout wire_layout = wire_from_layout(layout);
	Tcopy__Request request = TCOPY__REQUEST__INIT;
	Tcopy__Adopt message = TCOPY__ADOPT__INIT;
	struct exchange exchange = { 0 };
	struct memory_export export;
	Tcopy__Export allocation;
	tcopy_fence *fence;
	uintptr_t base;
	int r;

	/* Others may read the memory as soon as the tensor exists, so its stream comes first. */
	if (check_layout(layout, error) < 0 ||
	    device_lend(array->device, array->address, &export, &base, error) < 0 ||
	    devices_wait_for_stream(array->device, options->stream, error) < 0 ||
	    fence_expect(client, &message.return_id, &fence, error) < 0)
		return -1;

	allocation = wire_from_export(&export);
	message.layout = &wire_layout;
	message.device = wire_from_device_id(&array->device->id);
	message.mode = options->mode;
	message.allocation = &allocation;
	message.offset = array->address - base;
	message.process = import_process_mark();
	message.address = base;
	WIRE_SET_REQUEST(&request, ADOPT, adopt, &message);
	r = link_call(&client->link, &request, TCOPY__REPLY__KIND_TENSOR, &exchange, error);
	if (r == 0)
		r = handle_add_tensor(client, exchange.reply->tensor, tensor, error);
	/* A request that was given up on still runs, so the daemon may yet open the memory. */
	if (r < 0 && error->code == ERROR_CANCELLED && exchange.id != 0)
		*returned = fence;
	else if (r < 0)
		tcopy_fence_free(fence);
	exchange_deinit(&client->link, &exchange);
	if (r < 0)
		return r;

	/* The request has found the daemon restarted, and the fence was the last one's. */
	if (tcopy_fence_wait(fence, 0) != TCOPY_ERROR_TIMEOUT) {
		tcopy_fence_free(fence);
		handle_delete(client, tensor->id, error);
		return adopt(client, array, layout, options, tensor, returned, error);
	}

	*returned = fence;
	return 0;
}

tcopy_status tcopy_adopt(tcopy_client *client, const tcopy_array *array,
                         const tcopy_adopt_options *options, tcopy_tensor *tensor,
                         tcopy_fence **returned)
{
	tcopy_adopt_options chosen;
	struct layout layout;
	struct error error;
	struct end end;
	int r;

	if (api_require(client, &error) < 0 || api_require(array, &error) < 0 ||
	    api_require(tensor, &error) < 0 || api_require(returned, &error) < 0 ||
	    api_read_struct(&chosen, options, &error) < 0 ||
	    end_init(&end, client, &(tcopy_operand){ .array = array }, &error) < 0)
		return api_return(-1, &error);

	*returned = NULL;
	end_get_layout(&end, &layout);
	r = adopt(client, &end, &layout, &chosen, tensor, returned, &error);
	if (r < 0)
		error_prefix(&error, "cannot adopt %s", layout_text(&layout).chars);
	end_deinit(&end, client);
	return api_return(r, &error);
}
