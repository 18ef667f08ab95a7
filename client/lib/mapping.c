/* A mapping holds its import, its handle and its client, so nothing is reused under its user. */
#include <stdlib.h>

#include "client/lib/import.h"

struct tcopy_mapping {
	tcopy_client *client;
	struct handle *handle;
	struct import *import; /* NULL if the tensor has no elements */
};

static int mapping_init(tcopy_mapping *mapping, tcopy_client *client, tcopy_tensor tensor,
                        struct error *error)
{
	struct layout layout;

	if (handle_get(client, tensor, &mapping->handle, error) < 0)
		return -1;

	handle_get_layout(mapping->handle, &layout);
	if (layout_count(&layout) > 0 &&
	    import_get(client, mapping->handle, &mapping->import, error) < 0) {
		handle_put(client, mapping->handle);
		return error_prefix(error, "cannot map %s", layout_text(&layout).chars);
	}
	mapping->client = client_ref(client);
	return 0;
}

tcopy_status tcopy_map(tcopy_client *client, tcopy_tensor tensor, tcopy_mapping **mapping)
{
	tcopy_mapping *made;
	struct error error;

	if (api_require(mapping, &error) < 0)
		return api_return(-1, &error);
	made = calloc(1, sizeof(*made));
	if (!made)
		return api_return(error_no_memory(&error), &error);
	if (mapping_init(made, client, tensor, &error) < 0) {
		free(made);
		return api_return(-1, &error);
	}

	*mapping = made;
	return TCOPY_OK;
}

void *tcopy_mapping_data(const tcopy_mapping *mapping)
{
	if (!mapping || !mapping->import)
		return NULL;
	return (void *)(mapping->import->memory.address + handle_byte_offset(mapping->handle));
}

void tcopy_unmap(tcopy_mapping *mapping)
{
	struct error ignored;

	if (!mapping || client_is_inherited(mapping->client))
		return;

	/* If waiting fails, the context is dead, and so is its work. */
	if (mapping->import) {
		struct device *device = mapping->import->memory.device;

		device->ops->quiesce(device, &ignored);
	}
	import_put(mapping->client, mapping->import);
	handle_put(mapping->client, mapping->handle);
	client_unref(mapping->client);
	free(mapping);
}
