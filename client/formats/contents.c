#include "client/formats/contents.h"

#include <stdlib.h>
#include <string.h>

#include "proto/wire.h"

int contents_init(struct contents *contents, size_t max_tensors, size_t max_metadata,
                  struct error *error)
{
	*contents = (struct contents){
		.tensors = calloc(MAX(max_tensors, 1), sizeof(*contents->tensors)),
		.metadata = calloc(MAX(max_metadata, 1), sizeof(*contents->metadata)),
	};
	return contents->tensors && contents->metadata ? 0 : error_no_memory(error);
}

void contents_deinit(struct contents *contents)
{
	for (size_t i = 0; i < contents->n_tensors; i++) {
		free(contents->tensors[i].key);
		free(contents->tensors[i].dims);
	}
	for (size_t i = 0; i < contents->n_metadata; i++) {
		free((char *)contents->metadata[i].key);
		free((char *)contents->metadata[i].value);
	}
	free(contents->tensors);
	free(contents->metadata);
	*contents = (struct contents){ 0 };
}

static int check_text(const char *what, const char *string, struct error *error)
{
	if (!string)
		return error_set(error, ERROR_INVALID_ARGUMENT, "a %s is NULL", what);
	if (text_valid_length(string, strlen(string)) != strlen(string))
		return error_set(error, ERROR_INVALID_ARGUMENT, "the %s %s is not UTF-8", what,
		                 text_quote(string).chars);
	return 0;
}

int contents_add_tensor(struct contents *contents, const char *key, const struct layout *layout,
                        int64_t position, struct error *error)
{
	struct stored_tensor *tensor;

	if (check_text("key", key, error) < 0)
		return -1;
	if (strlen(key) > WIRE_MAX_TEXT_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the key %s has %zu bytes, over the limit of %d",
		                 text_quote(key).chars, strlen(key), WIRE_MAX_TEXT_BYTES);

	tensor = &contents->tensors[contents->n_tensors++];
	tensor->key = strdup(key);
	tensor->dims = calloc(MAX(2 * layout->rank, 1), sizeof(*tensor->dims));
	if (!tensor->key || !tensor->dims)
		return error_no_memory(error);

	tensor->layout = layout_pack(layout, tensor->dims);
	tensor->position = position;
	tensor->n_bytes = layout_count(layout) * dtype_size(layout->dtype);
	return 0;
}

int contents_add_metadatum(struct contents *contents, const char *key, const char *value,
                           struct error *error)
{
	tcopy_metadatum *metadatum;

	if (check_text("metadata key", key, error) < 0 ||
	    check_text("metadata value", value, error) < 0)
		return -1;

	metadatum = &contents->metadata[contents->n_metadata++];
	metadatum->key = strdup(key);
	metadatum->value = strdup(value);
	return metadatum->key && metadatum->value ? 0 : error_no_memory(error);
}

/* An empty tensor goes before the one that starts where it does. */
static int compare_places(const void *left, const void *right, void *tensors)
{
	const struct stored_tensor *a = (struct stored_tensor *)tensors + *(const size_t *)left;
	const struct stored_tensor *b = (struct stored_tensor *)tensors + *(const size_t *)right;

	if (a->position != b->position)
		return a->position < b->position ? -1 : 1;
	return (a->n_bytes > b->n_bytes) - (a->n_bytes < b->n_bytes);
}

int contents_file_order(const struct contents *contents, size_t **orderp, struct error *error)
{
	size_t *order = calloc(MAX(contents->n_tensors, 1), sizeof(*order));

	if (!order)
		return error_no_memory(error);

	for (size_t i = 0; i < contents->n_tensors; i++)
		order[i] = i;
	qsort_r(order, contents->n_tensors, sizeof(*order), compare_places, contents->tensors);
	*orderp = order;
	return 0;
}
