#include "client/api/operand.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/memory/devices.h"
#include "src/device/backend.h"

static int end_init_array(struct end *end, tcopy_client *client, const tcopy_array *given,
                          struct error *error)
{
	struct device_id device;
	struct layout layout;
	tcopy_array array;
	struct span span;

	if (api_read_struct(&array, given, error) < 0 ||
	    layout_init(&layout, array.dtype, array.rank, array.shape, array.strides, 0, error) <
	            0 ||
	    layout_set_flags(&layout, array.conjugate, array.negate, error) < 0 ||
	    devices_resolve(client, array.device, &device, error) < 0 ||
	    devices_open(client, &device, &end->device, error) < 0)
		return -1;

	end->address = (uintptr_t)array.data;
	span = layout_span(&layout);
	if (span.end > span.begin &&
	    (api_require(array.data, error) < 0 ||
	     device_check_private(end->device, end->address + (uintptr_t)span.begin,
	                          (uint64_t)(span.end - span.begin), error) < 0))
		return -1;
	if (!device_is_host(end->device) && end->address % (uint64_t)dtype_size(layout.dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the GPU address %p is not aligned for %s", array.data,
		                 dtype_name(layout.dtype));

	end->dims = malloc((2 * layout.rank + 1) * sizeof(int64_t));
	if (!end->dims)
		return error_no_memory(error);
	end->layout = layout_pack(&layout, end->dims);
	end->place = mappings_locate(end->address);
	return 0;
}

int end_init(struct end *end, tcopy_client *client, const tcopy_operand *operand,
             struct error *error)
{
	*end = (struct end){ 0 };
	if (!operand->array && operand->tensor.id == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an operand has neither a tensor nor an array");
	if (!operand->array)
		return handle_get(client, operand->tensor, &end->handle, error);
	if (operand->tensor.id != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "an operand has both a tensor and an array");
	return end_init_array(end, client, operand->array, error);
}
