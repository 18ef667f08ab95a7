/* A mapping holds its import, its handle and its client, so nothing is reused under its user. */
#include "client/memory/mapping.h"

#include <search.h>
#include <stdlib.h>
#include <utlist.h>

/* Each node is the first of a list. */
static void *tree;
static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;

void mappings_lock(void)
{
	pthread_mutex_lock(&tree_lock);
}

void mappings_unlock(void)
{
	pthread_mutex_unlock(&tree_lock);
}

/* Those that overlap are equal. */
static int compare_bounds(const void *left, const void *right)
{
	const tcopy_mapping *a = left;
	const tcopy_mapping *b = right;

	return (a->begin >= b->end) - (a->end <= b->begin);
}

/* One that is left out is only not recognised. Lent memory is: it stays the lender's own array. */
static void enter_tree(tcopy_mapping *mapping)
{
	tcopy_mapping **first;

	if (!mapping->import || mapping->import->is_own)
		return;

	mapping->begin = mapping->import->memory.address + mapping->handle->segment_offset;
	mapping->end = mapping->begin + mapping->handle->storage_bytes;
	mappings_lock();
	first = tsearch(mapping, &tree, compare_bounds);
	if (first && *first == mapping)
		mapping->prev = mapping;
	else if (first && (*first)->import == mapping->import)
		DL_APPEND(*first, mapping);
	mappings_unlock();
}

void mapping_hide(tcopy_mapping *mapping)
{
	mappings_lock();
	if (mapping->prev == mapping) {
		tdelete(mapping, &tree, compare_bounds);
	} else if (mapping->prev) {
		tcopy_mapping **first = tfind(mapping, &tree, compare_bounds);

		DL_DELETE(*first, mapping);
	}
	mappings_unlock();
}

void mapping_init(tcopy_mapping *mapping, tcopy_client *client, struct handle *handle,
                  struct import *import)
{
	*mapping = (tcopy_mapping){
		.client = client_ref(client), .handle = handle, .import = import, .n_refs = 1
	};
	enter_tree(mapping);
}

void mapping_unref(tcopy_mapping *mapping)
{
	if (mapping->release) {
		mapping->release(mapping);
		return;
	}
	if (atomic_fetch_sub(&mapping->n_refs, 1) > 1)
		return;

	import_put(mapping->client, mapping->import);
	handle_put(mapping->client, mapping->handle);
	client_unref(mapping->client);
	free(mapping);
}

int mapping_new(tcopy_client *client, tcopy_tensor tensor, tcopy_mapping **mappingp,
                struct error *error)
{
	struct import *import = NULL;
	tcopy_mapping *mapping;
	struct handle *handle;
	struct layout layout;

	if (handle_get(client, tensor, &handle, error) < 0)
		return -1;

	handle_get_layout(handle, &layout);
	mapping = malloc(sizeof(*mapping));
	if ((!mapping                    ? error_no_memory(error)
	     : layout_count(&layout) > 0 ? import_get(client, handle, &import, error)
	                                 : 0) < 0) {
		free(mapping);
		handle_put(client, handle);
		return error_prefix(error, "cannot map %s", layout_text(&layout).chars);
	}

	mapping_init(mapping, client, handle, import);
	*mappingp = mapping;
	return 0;
}

void *mapping_data(const tcopy_mapping *mapping)
{
	if (!mapping->import)
		return mapping->data;
	return (void *)(mapping->import->memory.address + handle_byte_offset(mapping->handle));
}

tcopy_mapping *mappings_ref_at(uintptr_t address)
{
	tcopy_mapping point = { .begin = address, .end = address + 1 };
	tcopy_mapping *found = NULL;
	tcopy_mapping **first;

	mappings_lock();
	first = tfind(&point, &tree, compare_bounds);
	if (first) {
		found = *first;
		found->n_refs++;
	}
	mappings_unlock();
	return found;
}

struct array_place mappings_locate(uintptr_t address)
{
	tcopy_mapping point = { .begin = address, .end = address + 1 };
	struct array_place place = { 0 };
	tcopy_mapping **first;

	mappings_lock();
	first = tfind(&point, &tree, compare_bounds);
	if (first) {
		const struct import *import = (*first)->import;

		place = (struct array_place){ (*first)->handle->storage, (*first)->begin,
			                      import->is_private,
			                      !import->key.writable && !import->is_private };
	}
	mappings_unlock();
	return place;
}
