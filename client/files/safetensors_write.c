/*
 * Makes a safetensors header. It lists the tensors in the caller's order, but their bytes go widest
 * dtype first after a padded header, so that a reader that maps the file finds each one aligned.
 */
#include <endian.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/files/safetensors.h"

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

/*
 * Takes @value, which is NULL if there was no memory for it. Members are printed one by one: as one
 * tree, they would take Jansson twenty times the header's size.
 */
static bool print_member(FILE *stream, bool is_first, const char *key, json_t *value)
{
	json_t *member = json_pack("{s:o}", key, value);
	bool printed = member && fputs(is_first ? "" : ",", stream) != EOF &&
	               json_dumpf(member, stream, JSON_COMPACT | JSON_EMBED) == 0;

	json_decref(member);
	return printed;
}

static bool print_metadata(FILE *stream, const struct contents *contents)
{
	bool printed = fputs("\"" SAFETENSORS_METADATA_KEY "\":{", stream) != EOF;

	for (size_t i = 0; printed && i < contents->n_metadata; i++)
		printed = print_member(stream, i == 0, contents->metadata[i].key,
		                       json_string(contents->metadata[i].value));
	return printed && fputc('}', stream) != EOF;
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

/* Leaves the place for the length blank. */
static bool print_header(FILE *stream, const struct contents *contents)
{
	bool printed = fprintf(stream, "%*s{", SAFETENSORS_LENGTH_BYTES, "") > 0 &&
	               (contents->n_metadata == 0 || print_metadata(stream, contents));

	for (size_t i = 0; printed && i < contents->n_tensors; i++)
		printed = print_member(stream, i + contents->n_metadata == 0,
		                       contents->tensors[i].key, entry_new(&contents->tensors[i]));
	printed = printed && fputc('}', stream) != EOF;
	while (printed && ftell(stream) % MAX_ELEMENT_BYTES != 0)
		printed = fputc(' ', stream) != EOF;
	return printed;
}

static int make_header(const struct contents *contents, struct header *header, struct error *error)
{
	char *bytes = NULL;
	size_t n_bytes;
	FILE *stream = open_memstream(&bytes, &n_bytes);
	uint64_t length;
	bool printed;

	if (!stream)
		return error_no_memory(error);
	printed = print_header(stream, contents);
	if (fclose(stream) != 0 || !printed || !bytes) {
		free(bytes);
		return error_no_memory(error);
	}

	length = n_bytes - sizeof(length);
	if (length > SAFETENSORS_MAX_HEADER_BYTES) {
		free(bytes);
		return error_set(error, ERROR_LIMIT,
		                 "the header would take %" PRIu64
		                 " bytes, over the limit of 100 MB",
		                 length);
	}
	length = htole64(length);
	memcpy(bytes, &length, sizeof(length));
	*header = (struct header){ bytes, n_bytes };
	return 0;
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
