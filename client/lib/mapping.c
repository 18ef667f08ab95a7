/* A mapping holds its import, its handle and its client, so nothing is reused under its user. */
#include "client/lib/mapping.h"

#include <search.h>
#include <stdlib.h>
#include <utlist.h>

#include "client/lib/import.h"
#include "client/lib/tensor.h"
#include "client/lib/token.h"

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
	mapping->n_refs = 1;
	enter_tree(mapping);
	return 0;
}

void mapping_unref(tcopy_mapping *mapping)
{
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
	tcopy_mapping *mapping = calloc(1, sizeof(*mapping));

	if (!mapping)
		return error_no_memory(error);
	if (mapping_init(mapping, client, tensor, error) < 0) {
		free(mapping);
		return -1;
	}

	*mappingp = mapping;
	return 0;
}

void *tcopy_mapping_data(const tcopy_mapping *mapping)
{
	if (!mapping || !mapping->import)
		return NULL;
	return (void *)(mapping->import->memory.address + handle_byte_offset(mapping->handle));
}

static tcopy_mapping *ref_mapping_at(uintptr_t address)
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

bool mappings_forbid_writing(uintptr_t address)
{
	tcopy_mapping point = { .begin = address, .end = address + 1 };
	tcopy_mapping **first;
	bool is_read_only;

	mappings_lock();
	first = tfind(&point, &tree, compare_bounds);
	is_read_only = first && !(*first)->import->key.writable;
	mappings_unlock();
	return is_read_only;
}

/* The daemon decides what a view may be. Whatever it refuses is just an array. */
static bool view_through(const tcopy_mapping *mapping, tcopy_client *client,
                         const struct end *array, tcopy_tensor *tensor)
{
	int64_t n_bytes = (int64_t)(array->address - (uintptr_t)tcopy_mapping_data(mapping));
	int64_t element_bytes = dtype_size(array->layout.dtype);
	struct error ignored;
	struct layout layout;
	tcopy_tensor view;
	int r;

	end_get_layout(array, &layout);
	layout.offset = n_bytes / element_bytes;
	if (n_bytes % element_bytes != 0 ||
	    !device_id_equal(&array->device->id, &mapping->handle->device) ||
	    tensor_view(mapping->client, mapping->handle, &layout, &view, &ignored) < 0)
		return false;
	if (mapping->client == client) {
		*tensor = view;
		return true;
	}

	r = token_pass(client, mapping->client, view, tensor, &ignored);
	handle_delete(mapping->client, view.id, &ignored);
	return r == 0;
}

bool mappings_recognise(tcopy_client *client, const struct end *array, tcopy_tensor *tensor)
{
	tcopy_mapping *mapping = ref_mapping_at(array->address);
	bool is_known;

	if (!mapping)
		return false;

	is_known = view_through(mapping, client, array, tensor);
	mapping_unref(mapping);
	return is_known;
}
