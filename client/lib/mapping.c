/* A mapping holds its import, its handle and its client, so nothing is reused under its user. */
#include "client/lib/mapping.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <utlist.h>

#include "client/lib/import.h"
#include "client/lib/tensor.h"
#include "client/lib/token.h"
#include "src/device/host/private_pages.h"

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

struct place mappings_locate(uintptr_t address)
{
	tcopy_mapping point = { .begin = address, .end = address + 1 };
	struct place place = { 0 };
	tcopy_mapping **first;

	mappings_lock();
	first = tfind(&point, &tree, compare_bounds);
	if (first) {
		const struct import *import = (*first)->import;

		place = (struct place){ (*first)->handle->storage, (*first)->begin,
			                import->is_private,
			                !import->key.writable && !import->is_private };
	}
	mappings_unlock();
	return place;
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
	int64_t n_bytes = (int64_t)(array->address - (uintptr_t)tcopy_mapping_data(mapping));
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
	mapping = ref_mapping_at((uintptr_t)given.data);
	if (!mapping)
		return api_return(error_set(&error, ERROR_NOT_FOUND, "the array is in no mapping"),
		                  &error);

	r = share_through(mapping, array, options, token, &error);
	if (r == 0)
		snprintf(socket, TCOPY_SOCKET_SIZE, "%s", tcopy_socket(mapping->client));
	mapping_unref(mapping);
	return api_return(r, &error);
}
