/*
 * Makes a safetensors header. It lists the tensors in the caller's order, but their bytes go widest
 * dtype first after a padded header, so that a reader that maps the file finds each one aligned.
 */
#include <endian.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "client/formats/safetensors.h"

/* The widest dtype that the format has a name for. */
#define MAX_ELEMENT_BYTES 8

static int check_tensor(const struct stored_tensor *tensor, struct error *error)
{
	enum dtype dtype = tensor->layout.dtype;

	if (strcmp(tensor->key, SAFETENSORS_METADATA_KEY) == 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "safetensors reserves that key for metadata");
	if (!safetensors_dtype_name(dtype))
		return error_set(error, ERROR_UNSUPPORTED,
		                 "safetensors has no name for %s: reinterpret it as %s",
		                 dtype_name(dtype),
		                 dtype == DTYPE_COMPLEX128  ? "pairs of float64, or save it as .npy"
		                 : dtype == DTYPE_COMPLEX32 ? "pairs of float16"
		                                            : "uint8");
	if (safetensors_dtype_packing(dtype) > 1 && tensor->layout.rank == 0)
		return error_set(error, ERROR_UNSUPPORTED,
		                 "safetensors has no %s of rank 0: reinterpret it with shape [1]",
		                 dtype_name(dtype));
	return 0;
}

/* Sets the positions, counted from the end of the header. */
static int place_tensors(struct contents *contents, struct error *error)
{
	int64_t end = 0;

	for (int64_t size = MAX_ELEMENT_BYTES; size > 0; size /= 2) {
		for (size_t i = 0; i < contents->n_tensors; i++) {
			struct stored_tensor *tensor = &contents->tensors[i];

			if (dtype_size(tensor->layout.dtype) != size)
				continue;
			tensor->position = end;
			end += tensor->n_bytes;
			if (end > LAYOUT_MAX_BYTES)
				return error_set(error, ERROR_LIMIT,
				                 "the tensors overflow the limit of 2^60 bytes");
		}
	}
	return 0;
}

/* Takes @value, which is NULL if there was no memory for it. */
static int add_member(json_t *object, const char *key, json_t *value, struct error *error)
{
	return json_object_set_new(object, key, value) < 0 ? error_no_memory(error) : 0;
}

static int add_metadata(json_t *root, const struct contents *contents, struct error *error)
{
	json_t *metadata = json_object();

	if (add_member(root, SAFETENSORS_METADATA_KEY, metadata, error) < 0)
		return -1;

	for (size_t i = 0; i < contents->n_metadata; i++)
		if (add_member(metadata, contents->metadata[i].key,
		               json_string(contents->metadata[i].value), error) < 0)
			return -1;
	return 0;
}

static json_t *entry_new(const struct stored_tensor *tensor)
{
	json_t *shape = json_array();
	struct layout layout;

	layout_unpack(&tensor->layout, tensor->dims, &layout);
	if (layout.rank > 0)
		layout.shape[layout.rank - 1] *= safetensors_dtype_packing(layout.dtype);

	for (unsigned i = 0; i < layout.rank; i++) {
		if (json_array_append_new(shape, json_integer(layout.shape[i])) < 0) {
			json_decref(shape);
			return NULL;
		}
	}
	return json_pack("{s:s, s:o, s:[II]}", "dtype", safetensors_dtype_name(layout.dtype),
	                 "shape", shape, "data_offsets", (json_int_t)tensor->position,
	                 (json_int_t)tensor->position + tensor->n_bytes);
}

static int encode(const json_t *root, struct header *header, struct error *error)
{
	size_t n_json = json_dumpb(root, NULL, 0, JSON_COMPACT);
	size_t n_padded = align_up(n_json, MAX_ELEMENT_BYTES);
	uint64_t length = htole64(n_padded);
	char *bytes;

	if (n_padded > SAFETENSORS_MAX_HEADER_BYTES)
		return error_set(error, ERROR_LIMIT,
		                 "the header would take %zu bytes, over the limit of 100 MB",
		                 n_padded);

	bytes = malloc(sizeof(length) + n_padded);
	if (!bytes || !n_json || !json_dumpb(root, bytes + sizeof(length), n_json, JSON_COMPACT)) {
		free(bytes);
		return error_no_memory(error);
	}
	memcpy(bytes, &length, sizeof(length));
	memset(bytes + sizeof(length) + n_json, ' ', n_padded - n_json);

	*header = (struct header){ bytes, sizeof(length) + n_padded };
	return 0;
}

static int make_header(const struct contents *contents, struct header *header, struct error *error)
{
	json_t *root = json_object();
	int r = root ? 0 : error_no_memory(error);

	if (r == 0 && contents->n_metadata > 0)
		r = add_metadata(root, contents, error);
	for (size_t i = 0; r == 0 && i < contents->n_tensors; i++)
		r = add_member(root, contents->tensors[i].key, entry_new(&contents->tensors[i]),
		               error);
	if (r == 0)
		r = encode(root, header, error);

	json_decref(root);
	return r;
}

int safetensors_lay_out(struct contents *contents, struct header *header, struct error *error)
{
	for (size_t i = 0; i < contents->n_tensors; i++)
		if (check_tensor(&contents->tensors[i], error) < 0)
			return error_prefix(error, "tensor %s",
			                    text_quote(contents->tensors[i].key).chars);

	if (contents_check_keys(contents, error) < 0 || place_tensors(contents, error) < 0 ||
	    make_header(contents, header, error) < 0)
		return -1;

	for (size_t i = 0; i < contents->n_tensors; i++)
		contents->tensors[i].position += (int64_t)header->n_bytes;
	return 0;
}
