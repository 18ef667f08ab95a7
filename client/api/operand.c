#include "client/api/operand.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/memory/devices.h"
#include "src/device/backend.h"

bool array_is_on_host(const tcopy_array *array)
{
	return array->size == sizeof(*array) &&
	       (!array->device || strcmp(array->device, "cpu") == 0);
}

static int open_device(tcopy_client *client, const tcopy_array *array, struct device **devicep,
                       struct error *error)
{
	struct device_id id;

	*devicep = client->host;
	if (array_is_on_host(array))
		return 0;
	if (devices_resolve(client, array->device, &id, error) < 0)
		return -1;
	return devices_open(client, &id, devicep, error);
}

int array_read(tcopy_client *client, const tcopy_array *given, struct device **devicep,
               uintptr_t *address, struct layout *layout, struct error *error)
{
	tcopy_array array;
	struct span span;

	if (api_read_struct(&array, given, error) < 0 ||
	    layout_init(layout, array.dtype, array.rank, array.shape, array.strides, 0, error) <
	            0 ||
	    layout_set_flags(layout, array.conjugate, array.negate, error) < 0 ||
	    open_device(client, &array, devicep, error) < 0)
		return -1;

	*address = (uintptr_t)array.data;
	span = layout_span(layout);
	if (span.end > span.begin &&
	    (api_require(array.data, error) < 0 ||
	     device_check_private(*devicep, *address + (uintptr_t)span.begin,
	                          (uint64_t)(span.end - span.begin), error) < 0))
		return -1;
	if (!device_is_host(*devicep) && *address % (uint64_t)dtype_size(layout->dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the GPU address %p is not aligned for %s", array.data,
		                 dtype_name(layout->dtype));
	return 0;
}

static int end_init_array(struct end *end, tcopy_client *client, const tcopy_array *given,
                          struct error *error)
{
	struct layout layout;

	if (array_read(client, given, &end->device, &end->address, &layout, error) < 0)
		return -1;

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
