/* The calls that map and unmap. */
#include <stdlib.h>

#include "client/api/api.h"
#include "client/memory/parking.h"
#include "client/memory/private_mapping.h"

/* Mapping is as much a part of using an array as dropping it, and must not wait either. */
tcopy_status tcopy_map(tcopy_client *client, tcopy_tensor tensor, tcopy_mapping **mapping)
{
	bool before = parking_keep(true);
	struct error error;
	int r = api_require(mapping, &error) < 0 ? -1
	                                         : mapping_new(client, tensor, mapping, &error);

	parking_keep(before);
	return api_return(r, &error);
}

static int map_all(tcopy_client *client, const tcopy_tensor *tensors, size_t n_tensors,
                   tcopy_mapping **mappings, struct error *error)
{
	int r = private_mappings_new(client, tensors, n_tensors, mappings, error);

	for (size_t i = 0; r == 0 && i < n_tensors; i++)
		if (!mappings[i])
			r = mapping_new(client, tensors[i], &mappings[i], error);
	for (size_t i = 0; r < 0 && i < n_tensors; i++)
		tcopy_unmap(mappings[i]);
	return r;
}

tcopy_status tcopy_map_copy_on_write(tcopy_client *client, const tcopy_tensor *tensors,
                                     size_t n_tensors, tcopy_mapping **mappings)
{
	tcopy_mapping **made;
	struct error error;
	bool before;
	int r;

	if (n_tensors > 0 &&
	    (api_require(tensors, &error) < 0 || api_require(mappings, &error) < 0))
		return api_return(-1, &error);
	made = calloc(n_tensors + 1, sizeof(tcopy_mapping *));
	if (!made)
		return api_return(error_no_memory(&error), &error);

	before = parking_keep(true);
	r = map_all(client, tensors, n_tensors, made, &error);
	parking_keep(before);
	for (size_t i = 0; r == 0 && i < n_tensors; i++)
		mappings[i] = made[i];
	free(made);
	return api_return(r, &error);
}

void tcopy_unmap(tcopy_mapping *mapping)
{
	if (!mapping)
		return;

	if (mapping->handle)
		mapping_hide(mapping);
	if (!mapping->import || device_is_host(mapping->import->memory.device) ||
	    device_is_forked(mapping->import->memory.device))
		mapping_unref(mapping);
	else
		parking_add(mapping);
}

void *tcopy_mapping_data(const tcopy_mapping *mapping)
{
	return mapping ? mapping_data(mapping) : NULL;
}

tcopy_status tcopy_unpark(void)
{
	struct error error;

	return api_return(parking_release_all(&error), &error);
}

bool tcopy_keep_parked(bool keep)
{
	return parking_keep(keep);
}
