#include "client/files/contents.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire.h"

/* What malloc and sorting add to each string or list. */
#define OVERHEAD_BYTES 32

static void keep(void *key UNUSED)
{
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
	tdestroy(contents->metadata_keys, keep);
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

int contents_charge(struct contents *contents, size_t n_bytes, struct error *error)
{
	contents->charged_bytes += (int64_t)n_bytes;
	return contents->charged_bytes > CONTENTS_MAX_BYTES ? contents_refuse_more(error) : 0;
}

/* Makes room for one more. An array doubles whenever its count reaches a power of two. */
static void *grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : reallocarray(array, MAX(2 * count, 1), size);
}

int contents_set_layout(struct contents *contents, struct stored_tensor *tensor,
                        const struct layout *layout, struct error *error)
{
	size_t n_bytes = 2 * layout->rank * sizeof(*tensor->dims);
	int64_t *dims;

	if (contents_charge(contents, n_bytes, error) < 0)
		return -1;
	dims = realloc(tensor->dims, MAX(n_bytes, 1));
	if (!dims)
		return error_no_memory(error);

	tensor->dims = dims;
	tensor->layout = layout_pack(layout, dims);
	tensor->n_bytes = layout_count(layout) * dtype_size(layout->dtype);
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
	if (contents_charge(contents, sizeof(*tensor) + strlen(key) + 2 * OVERHEAD_BYTES, error) <
	    0)
		return -1;
	tensor = grow(contents->tensors, contents->n_tensors, sizeof(*tensor));
	if (!tensor)
		return error_no_memory(error);

	contents->tensors = tensor;
	tensor += contents->n_tensors;
	*tensor = (struct stored_tensor){ .key = strdup(key),
		                          .position = position,
		                          .twin = (uint32_t)contents->n_tensors++ };
	return tensor->key ? contents_set_layout(contents, tensor, layout, error)
	                   : error_no_memory(error);
}

static int compare_text(const void *left, const void *right)
{
	return strcmp(left, right);
}

bool contents_has_metadatum(const struct contents *contents, const char *key)
{
	return tfind(key, &contents->metadata_keys, compare_text) != NULL;
}

/* Makes room for a metadatum like @like. */
static int reserve_metadatum(struct contents *contents, tcopy_metadatum like, struct error *error)
{
	size_t n_bytes = sizeof(like) + strlen(like.key) + strlen(like.value) + 3 * OVERHEAD_BYTES;
	tcopy_metadatum *metadata;

	if (contents_charge(contents, n_bytes, error) < 0)
		return -1;
	metadata = grow(contents->metadata, contents->n_metadata, sizeof(*metadata));
	if (!metadata)
		return error_no_memory(error);
	contents->metadata = metadata;
	return 0;
}

/* Takes the two strings, whatever the result. Either is NULL if there was no memory for it. */
static int take_metadatum(struct contents *contents, tcopy_metadatum metadatum, struct error *error)
{
	contents->metadata[contents->n_metadata++] = metadatum;
	if (!metadatum.key || !metadatum.value ||
	    !tsearch(metadatum.key, &contents->metadata_keys, compare_text))
		return error_no_memory(error);
	return 0;
}

int contents_append_metadatum(struct contents *contents, const char *key, const char *value,
                              struct error *error)
{
	if (check_text("metadata key", key, error) < 0 ||
	    check_text("metadata value", value, error) < 0 ||
	    reserve_metadatum(contents, (tcopy_metadatum){ key, value }, error) < 0)
		return -1;
	return take_metadatum(contents, (tcopy_metadatum){ strdup(key), strdup(value) }, error);
}

int contents_add_metadatum(struct contents *contents, const char *key, const char *value,
                           struct error *error)
{
	if (key && contents_has_metadatum(contents, key))
		return damaged(error, "it has the duplicate metadata key %s",
		               text_quote(key).chars);
	return contents_append_metadatum(contents, key, value, error);
}

int contents_settle_metadata(struct contents *contents, struct error *error)
{
	tcopy_metadatum *metadata = contents->metadata;
	size_t n_left = 0;
	struct keys keys;

	if (keys_init(&keys, metadata, contents->n_metadata, sizeof(*metadata), error) < 0)
		return -1;

	/* From the back, so that the last value moves up to the first key, which the tree has. */
	for (size_t i = keys.count; i-- > 0;) {
		tcopy_metadatum *later = (tcopy_metadatum *)keys.sorted[i], *earlier;

		if (!keys_repeats(&keys, i))
			continue;
		earlier = (tcopy_metadatum *)keys.sorted[i - 1];
		free((char *)earlier->value);
		free((char *)later->key);
		earlier->value = later->value;
		*later = (tcopy_metadatum){ 0 };
	}
	keys_deinit(&keys);

	for (size_t i = 0; i < contents->n_metadata; i++)
		if (metadata[i].key)
			metadata[n_left++] = metadata[i];
	contents->n_metadata = n_left;
	return 0;
}

int contents_merge_metadata(struct contents *contents, struct contents *from, struct error *error)
{
	for (size_t i = 0; i < from->n_metadata; i++) {
		tcopy_metadatum metadatum = from->metadata[i];

		if (contents_has_metadatum(contents, metadatum.key))
			continue;
		if (reserve_metadatum(contents, metadatum, error) < 0)
			return -1;
		from->metadata[i] = (tcopy_metadatum){ 0 };
		if (take_metadatum(contents, metadatum, error) < 0)
			return -1;
	}
	return 0;
}

int contents_index_tensors(struct contents *contents, struct keys *keys, struct error *error)
{
	if (keys_init(keys, contents->tensors, contents->n_tensors, sizeof(*contents->tensors),
	              error) < 0)
		return -1;

	for (size_t i = 0; i < keys->count; i++) {
		const char *key = *keys->sorted[i];

		if (keys_repeats(keys, i)) {
			keys_deinit(keys);
			return damaged(error, "it has the duplicate key %s", text_quote(key).chars);
		}
	}
	return 0;
}

int contents_check_keys(struct contents *contents, struct error *error)
{
	struct keys keys;

	if (contents_index_tensors(contents, &keys, error) < 0)
		return -1;
	keys_deinit(&keys);
	return 0;
}

/* An empty tensor goes before the one that starts where it does. */
static int compare_places(const void *left, const void *right, void *tensors)
{
	const struct stored_tensor *a = (struct stored_tensor *)tensors + *(const size_t *)left;
	const struct stored_tensor *b = (struct stored_tensor *)tensors + *(const size_t *)right;

	if (a->file != b->file)
		return a->file < b->file ? -1 : 1;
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
