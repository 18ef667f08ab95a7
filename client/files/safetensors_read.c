/* Reads a safetensors header, and believes none of it until it agrees with the file. */
#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/files/json_stream.h"
#include "client/files/safetensors.h"
#include "client/files/wrong_format.h"

struct listing {
	struct contents *contents;
	int64_t data_position;
	bool has_metadata;
};

bool safetensors_has_header(const struct input_start *start)
{
	const char *json = start->bytes + SAFETENSORS_LENGTH_BYTES;

	return json[strspn(json, " \t\r\n")] == '{';
}

/* Reads the header's length, and says what the file is if it has no such thing. */
static int read_length(struct input *input, int64_t *n_header_bytes, struct error *error)
{
	struct input_start start;
	const char *real_format = NULL;
	bool opens_object;
	uint64_t length;

	if (input_read_start(input, &start, error) < 0)
		return -1;
	memcpy(&length, start.bytes, sizeof(length));
	length = le64toh(length);
	opens_object = safetensors_has_header(&start);

	if (!opens_object || length > SAFETENSORS_MAX_HEADER_BYTES)
		real_format = wrong_format_identify(start.bytes, start.n_bytes);
	if (real_format)
		return damaged(error, "it is not a safetensors file but %s", real_format);
	if (start.n_bytes <= SAFETENSORS_LENGTH_BYTES)
		return damaged(error,
		               "the file is cut short: it has %" PRId64
		               " bytes, and a safetensors file has at least 10",
		               start.n_bytes);
	if (!opens_object)
		return damaged(error, "it is not a safetensors file: it starts with %s",
		               text_quote_bytes(start.bytes, MIN(start.n_bytes, 24)).chars);
	if (length > SAFETENSORS_MAX_HEADER_BYTES)
		return error_set(error, ERROR_LIMIT,
		                 "its header claims %" PRIu64 " bytes, over the limit of 100 MB",
		                 length);
	if (input_expect(input, INPUT_HEADER_NEEDS, SAFETENSORS_LENGTH_BYTES + (int64_t)length,
	                 error) < 0)
		return -1;

	*n_header_bytes = (int64_t)length;
	return 0;
}

/* Reads a list of whole numbers into @values, which has room for @max_values. Gives their count. */
static int read_numbers(const json_t *entry, const char *field, int64_t *values, size_t max_values,
                        struct error *error)
{
	const json_t *list = json_object_get(entry, field);
	const json_t *value;
	size_t i;

	if (!json_is_array(list))
		return damaged(error, "\"%s\" is missing, or is not a list", field);
	if (json_array_size(list) > max_values)
		return damaged(error, "\"%s\" has %zu numbers, over the limit of %zu", field,
		               json_array_size(list), max_values);

	json_array_foreach(list, i, value) {
		if (!json_is_integer(value) || json_integer_value(value) < 0)
			return damaged(error, "\"%s\"[%zu] is negative, or is not a whole number",
			               field, i);
		values[i] = json_integer_value(value);
	}
	return (int)i;
}

static int read_layout(const json_t *entry, struct layout *layout, struct error *error)
{
	const char *name = json_string_value(json_object_get(entry, "dtype"));
	int64_t shape[LAYOUT_MAX_RANK];
	enum dtype dtype;
	int64_t packing;
	int rank;

	if (!name)
		return damaged(error, "\"dtype\" is missing, or is not a string");
	dtype = safetensors_dtype_from_name(name);
	if (dtype == DTYPE_NONE)
		return error_set(error, ERROR_UNSUPPORTED, "unknown dtype %s",
		                 text_quote(name).chars);

	rank = read_numbers(entry, "shape", shape, ARRAY_SIZE(shape), error);
	if (rank < 0)
		return -1;

	packing = safetensors_dtype_packing(dtype);
	if (packing > 1 && (rank == 0 || shape[rank - 1] % packing != 0))
		return error_set(error, ERROR_UNSUPPORTED,
		                 "the rows of %s%s do not fill whole bytes, as %s needs", name,
		                 text_list(shape, rank).chars, dtype_name(dtype));
	if (rank > 0)
		shape[rank - 1] /= packing;
	return layout_init(layout, dtype, rank, shape, NULL, 0, error);
}

/* Gives the layout, and where its bytes begin in the file's data. */
static int read_entry(const json_t *entry, struct layout *layout, int64_t *begin,
                      struct error *error)
{
	int64_t offsets[2];
	int n_offsets;

	if (read_layout(entry, layout, error) < 0)
		return -1;
	n_offsets = read_numbers(entry, "data_offsets", offsets, ARRAY_SIZE(offsets), error);
	if (n_offsets < 0)
		return -1;

	if (n_offsets < 2 || offsets[0] > offsets[1] || offsets[1] > LAYOUT_MAX_BYTES)
		return damaged(error, "its data_offsets %s are not a range of bytes in a file",
		               text_list(offsets, n_offsets).chars);
	if (offsets[1] - offsets[0] != layout_span(layout).end)
		return damaged(error,
		               "size mismatch: %s takes %" PRId64
		               " bytes, but its data_offsets %s span %" PRId64,
		               layout_text(layout).chars, layout_span(layout).end,
		               text_list(offsets, 2).chars, offsets[1] - offsets[0]);

	*begin = offsets[0];
	return 0;
}

static int read_metadatum(struct json_stream *stream, const char *key, void *contents,
                          struct error *error)
{
	json_t *value;
	int r;

	if (json_stream_value(stream, &value, error) < 0)
		return -1;
	r = json_is_string(value)
	            ? contents_append_metadatum(contents, key, json_string_value(value), error)
	            : damaged(error, "the value of its metadata key %s is not a string",
	                      text_quote(key).chars);
	json_decref(value);
	return r;
}

static int read_member(struct json_stream *stream, const char *key, void *context,
                       struct error *error)
{
	struct listing *listing = context;
	struct layout layout;
	json_t *entry;
	int64_t begin;
	int r;

	if (strcmp(key, SAFETENSORS_METADATA_KEY) == 0) {
		if (listing->has_metadata)
			return damaged(error, "it has the duplicate key %s", text_quote(key).chars);
		listing->has_metadata = true;
		return json_stream_object(stream, SAFETENSORS_METADATA_KEY, read_metadatum,
		                          listing->contents, error);
	}

	if (json_stream_value(stream, &entry, error) < 0)
		return -1;
	r = read_entry(entry, &layout, &begin, error);
	json_decref(entry);
	if (r < 0)
		return error_prefix(error, "tensor %s", text_quote(key).chars);
	return contents_add_tensor(listing->contents, key, &layout, listing->data_position + begin,
	                           error);
}

/* Checks that the tensors, taken in @order, cover the file from @data_position on exactly once. */
static int check_coverage(struct input *input, int64_t data_position,
                          const struct contents *contents, const size_t *order, struct error *error)
{
	const char *previous_key = "";
	int64_t end = data_position;

	for (size_t i = 0; i < contents->n_tensors; i++) {
		const struct stored_tensor *tensor = &contents->tensors[order[i]];

		if (tensor->position < end)
			return damaged(error,
			               "tensors overlap: %s begins at offset %" PRId64
			               ", before %s ends at %" PRId64,
			               text_quote(tensor->key).chars,
			               tensor->position - data_position,
			               text_quote(previous_key).chars, end - data_position);
		if (tensor->position > end)
			return damaged(error,
			               "its data has a hole from offset %" PRId64 " to %" PRId64
			               ", before tensor %s",
			               end - data_position, tensor->position - data_position,
			               text_quote(tensor->key).chars);
		end += tensor->n_bytes;
		previous_key = tensor->key;
	}

	return input_expect(input, INPUT_HAS_EXACTLY, end, error);
}

int safetensors_list(struct input *input, struct contents *contents, struct error *error)
{
	struct listing listing = { .contents = contents };
	int64_t n_header_bytes;
	size_t *order;
	int r;

	if (read_length(input, &n_header_bytes, error) < 0)
		return -1;

	listing.data_position = SAFETENSORS_LENGTH_BYTES + n_header_bytes;
	if (json_stream_read(input, SAFETENSORS_LENGTH_BYTES, listing.data_position, "header",
	                     contents, read_member, &listing, error) < 0 ||
	    contents_settle_metadata(contents, error) < 0 ||
	    contents_check_keys(contents, error) < 0 ||
	    contents_file_order(contents, &order, error) < 0)
		return -1;

	r = check_coverage(input, listing.data_position, contents, order, error);
	free(order);
	return r;
}
