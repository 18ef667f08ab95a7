#include "client/memory/private_mapping.h"

#include <stdlib.h>

#include "client/memory/import.h"

struct member {
	struct handle *handle; /* NULL if it needs no such mapping, or once that has taken it */
	struct import *import;
};

/* Until it is mapped, an import has no users, and is the table's. */
static int join_segment(struct table *imports, struct member *member, struct error *error)
{
	const struct handle *handle = member->handle;
	struct import_key key = { handle->segment, false };
	struct import *import = table_find(imports, &key, sizeof(key));

	if (!import) {
		import = malloc(sizeof(*import));
		if (!import)
			return error_no_memory(error);
		*import = (struct import){ .key = key, .is_private = true, .begin = UINT64_MAX };
		if (table_add(imports, &import->link, &import->key, sizeof(key), error) < 0) {
			free(import);
			return -1;
		}
	}
	import->begin = MIN(import->begin, handle->segment_offset);
	import->end = MAX(import->end, handle->segment_offset + handle->storage_bytes);
	member->import = import;
	return 0;
}

static int enlist(tcopy_client *client, tcopy_tensor tensor, struct table *imports,
                  struct member *member, struct error *error)
{
	struct handle *handle;
	struct layout layout;

	if (handle_get(client, tensor, &handle, error) < 0)
		return -1;

	handle_get_layout(handle, &layout);
	if (handle->writable || !device_id_is_host(&handle->device) || layout_count(&layout) == 0) {
		handle_put(client, handle);
		return 0;
	}
	member->handle = handle;
	return join_segment(imports, member, error);
}

/* No other thread knows of the import before the caller has its mappings. */
static int map_member(tcopy_client *client, struct member *member, tcopy_mapping **mappingp,
                      struct error *error)
{
	tcopy_mapping *mapping = malloc(sizeof(*mapping));

	if (!mapping)
		return error_no_memory(error);
	if (member->import->n_users == 0 &&
	    import_map_private(client, member->handle, member->import, error) < 0) {
		free(mapping);
		return -1;
	}

	member->import->n_users++;
	mapping_init(mapping, client, member->handle, member->import);
	member->handle = NULL;
	*mappingp = mapping;
	return 0;
}

int private_mappings_new(tcopy_client *client, const tcopy_tensor *tensors, size_t n_tensors,
                         tcopy_mapping **mappings, struct error *error)
{
	struct member *members = calloc(n_tensors + 1, sizeof(*members));
	struct table imports = { 0 };
	struct import *import;
	int r = 0;

	if (!members)
		return error_no_memory(error);

	for (size_t i = 0; r == 0 && i < n_tensors; i++)
		r = enlist(client, tensors[i], &imports, &members[i], error);
	for (size_t i = 0; r == 0 && i < n_tensors; i++)
		if (members[i].handle)
			r = map_member(client, &members[i], &mappings[i], error);

	for (size_t i = 0; i < n_tensors; i++)
		handle_put(client, members[i].handle);
	while ((import = table_first(&imports))) {
		table_remove(&imports, &import->link);
		if (import->n_users == 0)
			free(import);
	}
	free(members);
	return r;
}
