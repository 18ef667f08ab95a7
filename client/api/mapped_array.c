#include "client/api/mapped_array.h"

#include <stdio.h>

#include "client/api/api.h"
#include "client/api/operand.h"
#include "client/channel/member.h"
#include "client/objects/tensor.h"
#include "src/device/host/private_pages.h"

/*
 * Attaches to a tensor that another client of this process holds. Their daemons must be the same.
 */
static int pass_tensor(tcopy_client *client, tcopy_client *holder, tcopy_tensor held,
                       tcopy_tensor *tensor, struct error *error)
{
	char token[TCOPY_TOKEN_SIZE];
	int r;

	if (api_check(tcopy_share(holder, held, NULL, token), error) < 0)
		return -1;
	r = api_check(tcopy_attach(client, token, tensor), error);
	tcopy_revoke(holder, token);
	return r;
}

/* The span is cut to the storage: the daemon refuses whatever reaches past that. */
static bool differs_from_storage(const tcopy_mapping *mapping, const struct end *array,
                                 const struct layout *layout)
{
	struct span span = layout_span(layout);

	return mapping->import->is_private &&
	       private_pages_are_written(
		       MAX(array->address + (uintptr_t)span.begin, mapping->begin),
		       MIN(array->address + (uintptr_t)span.end, mapping->end));
}

/* The daemon decides what a view may be. Whatever it refuses is just an array. */
static bool view_through(const tcopy_mapping *mapping, tcopy_client *client,
                         const struct end *array, tcopy_tensor *tensor)
{
	int64_t n_bytes = (int64_t)(array->address - (uintptr_t)mapping_data(mapping));
	int64_t element_bytes = dtype_size(array->layout.dtype);
	struct error ignored;
	struct layout layout;
	tcopy_tensor view;
	int r;

	end_get_layout(array, &layout);
	if (differs_from_storage(mapping, array, &layout))
		return false;

	layout.offset = n_bytes / element_bytes;
	if (n_bytes % element_bytes != 0 ||
	    !device_id_equal(&array->device->id, &mapping->handle->device) ||
	    tensor_view(mapping->client, mapping->handle, &layout, &view, &ignored) < 0)
		return false;
	if (mapping->client == client) {
		*tensor = view;
		return true;
	}

	r = pass_tensor(client, mapping->client, view, tensor, &ignored);
	handle_delete(mapping->client, view.id, &ignored);
	return r == 0;
}

bool mapped_array_recognise(tcopy_client *client, const struct end *array, tcopy_tensor *tensor)
{
	tcopy_mapping *mapping = mappings_ref_at(array->address);
	bool is_known;

	if (!mapping)
		return false;

	is_known = view_through(mapping, client, array, tensor);
	mapping_unref(mapping);
	return is_known;
}

static int share_through(const tcopy_mapping *mapping, const tcopy_array *array,
                         const tcopy_share_options *options, char *token, struct error *error)
{
	tcopy_client *client = mapping->client;
	struct error ignored;
	tcopy_tensor view;
	struct end end;
	int r;

	if (end_init(&end, client, &(tcopy_operand){ .array = array }, error) < 0)
		return -1;
	if (!view_through(mapping, client, &end, &view)) {
		end_deinit(&end, client);
		return error_set(error, ERROR_CONFLICT, "the array may differ from its tensor");
	}

	r = api_check(tcopy_share(client, view, options, token), error);
	handle_delete(client, view.id, &ignored);
	end_deinit(&end, client);
	return r;
}

tcopy_status tcopy_share_array(const tcopy_array *array, const tcopy_share_options *options,
                               char token[TCOPY_TOKEN_SIZE], char socket[TCOPY_SOCKET_SIZE])
{
	tcopy_mapping *mapping;
	tcopy_array given;
	struct error error;
	int r;

	if (api_require(array, &error) < 0 || api_require(socket, &error) < 0 ||
	    api_read_struct(&given, array, &error) < 0)
		return api_return(-1, &error);
	mapping = mappings_ref_at((uintptr_t)given.data);
	if (!mapping && members_have_address((uintptr_t)given.data))
		return api_return(
			error_set(&error, ERROR_CONFLICT, "the array is a frame's: copy it"),
			&error);
	if (!mapping)
		return api_return(error_set(&error, ERROR_NOT_FOUND, "the array is in no mapping"),
		                  &error);

	r = share_through(mapping, array, options, token, &error);
	if (r == 0)
		snprintf(socket, TCOPY_SOCKET_SIZE, "%s", tcopy_socket(mapping->client));
	mapping_unref(mapping);
	return api_return(r, &error);
}
