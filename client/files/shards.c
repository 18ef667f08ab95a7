#include "client/files/shards.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/files/json_stream.h"
#include "client/files/safetensors.h"
#include "client/files/wrong_format.h"

#define MAX_INDEX_BYTES SAFETENSORS_MAX_HEADER_BYTES
/* The position of a tensor that is in the index, until its shard is read. */
#define UNPLACED (-1)

struct index {
	struct checkpoint *checkpoint;
	const char *path;
	json_t *numbers; /* of the shards, by their names */
};

bool shards_name_stays_in_folder(const char *name)
{
	for (const char *part = name; *part; part += strspn(part, "/")) {
		size_t length = strcspn(part, "/");

		if (length == 0 || (length == 2 && strncmp(part, "..", 2) == 0))
			return false;
		part += length;
	}
	return *name && strlen(name) < PATH_MAX;
}

static int open_shard(struct index *index, const char *name, struct error *error)
{
	const char *slash = strrchr(index->path, '/');
	char *path;
	int r;

	if (!shards_name_stays_in_folder(name))
		return damaged(error, "the shard %s is not a file inside the index's folder",
		               text_quote(name).chars);
	if (asprintf(&path, "%.*s%s", slash ? (int)(slash + 1 - index->path) : 0, index->path,
	             name) < 0)
		return error_no_memory(error);

	r = checkpoint_add_file(index->checkpoint, path, name, error);
	free(path);
	if (r < 0 && error->code == ERROR_NOT_FOUND)
		return error_prefix(error, "the shard %s is missing", text_quote(name).chars);
	if (r < 0)
		return error_prefix(error, "shard %s", text_quote(name).chars);

	if (json_object_set_new(index->numbers, name,
	                        json_integer((json_int_t)index->checkpoint->n_files - 1)) < 0)
		return error_no_memory(error);
	return contents_charge(&index->checkpoint->contents, 2 * strlen(name), error);
}

static int add_weight(struct index *index, const char *key, const char *shard, struct error *error)
{
	struct contents *contents = &index->checkpoint->contents;

	if (!shard)
		return damaged(error, "the shard of tensor %s is not a string",
		               text_quote(key).chars);
	if ((!json_object_get(index->numbers, shard) && open_shard(index, shard, error) < 0) ||
	    contents_add_tensor(contents, key, &(struct layout){ .dtype = DTYPE_UINT8 }, UNPLACED,
	                        error) < 0)
		return -1;

	contents->tensors[contents->n_tensors - 1].file =
		(uint32_t)json_integer_value(json_object_get(index->numbers, shard));
	return 0;
}

static int read_weight(struct json_stream *stream, const char *key, void *index,
                       struct error *error)
{
	json_t *shard;
	int r;

	if (json_stream_value(stream, &shard, error) < 0)
		return -1;
	r = add_weight(index, key, json_string_value(shard), error);
	json_decref(shard);
	return r;
}

/* Keeps the strings, among which are the ties of a sharded model. The rest are counts. */
static int read_metadatum(struct json_stream *stream, const char *key, void *contents,
                          struct error *error)
{
	json_t *value;
	int r = 0;

	if (json_stream_value(stream, &value, error) < 0)
		return -1;
	if (contents && json_is_string(value))
		r = contents_append_metadatum(contents, key, json_string_value(value), error);
	json_decref(value);
	return r;
}

static int read_member(struct json_stream *stream, const char *key, void *context,
                       struct error *error)
{
	struct index *index = context;

	if (strcmp(key, "metadata") == 0)
		return json_stream_object(stream, key, read_metadatum, &index->checkpoint->contents,
		                          error);
	if (strcmp(key, "weight_map") != 0)
		return read_metadatum(stream, key, NULL, error);

	return json_stream_object(stream, key, read_weight, index, error);
}

static int read_index(struct index *index, const struct input *input, struct error *error)
{
	struct input_start start;
	const char *real_format;
	size_t begin;

	if (input_read_start(input, &start, error) < 0)
		return -1;
	begin = strncmp(start.bytes, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0
	                ? strlen(BYTE_ORDER_MARK)
	                : 0;
	if (start.bytes[begin + strspn(start.bytes + begin, " \t\r\n")] != '{' &&
	    (real_format = wrong_format_identify(start.bytes, start.n_bytes)))
		return damaged(error, "it is not an index but %s", real_format);
	if (input->n_bytes > MAX_INDEX_BYTES)
		return error_set(error, ERROR_LIMIT,
		                 "it has %s, over the limit of 100 MB for an index",
		                 text_size(input->n_bytes).chars);

	if (json_stream_read(input, (int64_t)begin, input->n_bytes, "text",
	                     &index->checkpoint->contents, read_member, index, error) < 0)
		return -1;
	if (index->checkpoint->n_files == 0)
		return damaged(error, "it is JSON with no \"weight_map\", or an empty one, so not "
		                      "an index of shards");
	return contents_settle_metadata(&index->checkpoint->contents, error);
}

static int place_tensors(struct contents *contents, const struct keys *keys, size_t file,
                         const struct contents *shard, struct error *error)
{
	for (size_t i = 0; i < shard->n_tensors; i++) {
		const struct stored_tensor *stored = &shard->tensors[i];
		struct stored_tensor *wanted = keys_find(keys, stored->key);
		struct layout layout;

		if (!wanted || wanted->file != file)
			continue;
		layout_unpack(&stored->layout, stored->dims, &layout);
		if (contents_set_layout(contents, wanted, &layout, error) < 0)
			return -1;
		wanted->position = stored->position;
	}
	return 0;
}

static int read_shard(struct checkpoint *checkpoint, const struct keys *keys, size_t file,
                      struct error *error)
{
	struct contents *contents = &checkpoint->contents;
	struct contents shard = { .charged_bytes = contents->charged_bytes };
	int r = 0;

	if (safetensors_list(&checkpoint->files[file].input, &shard, error) < 0 ||
	    place_tensors(contents, keys, file, &shard, error) < 0 ||
	    contents_merge_metadata(contents, &shard, error) < 0)
		r = error_prefix(error, "shard %s", text_quote(checkpoint->files[file].name).chars);
	contents_deinit(&shard);
	return r;
}

static int read_shards(struct checkpoint *checkpoint, struct meter *meter, struct error *error)
{
	struct contents *contents = &checkpoint->contents;
	struct keys keys;
	int r = 0;

	if (contents_index_tensors(contents, &keys, error) < 0)
		return -1;
	for (size_t i = 0; r == 0 && i < checkpoint->n_files; i++)
		r = meter_add(meter, 0, error) < 0 ? -1 : read_shard(checkpoint, &keys, i, error);
	keys_deinit(&keys);

	for (size_t i = 0; r == 0 && i < contents->n_tensors; i++)
		if (contents->tensors[i].position == UNPLACED)
			r = damaged(
				error,
				"the index puts tensor %s in the shard %s, which does not have it",
				text_quote(contents->tensors[i].key).chars,
				text_quote(checkpoint->files[contents->tensors[i].file].name)
					.chars);
	return r;
}

int shards_list(struct checkpoint *checkpoint, const char *index_path, struct meter *meter,
                struct error *error)
{
	struct index index = { .checkpoint = checkpoint, .path = index_path };
	struct input input;
	int r;

	if (input_open(&input, index_path, error) < 0)
		return -1;

	index.numbers = json_object();
	r = index.numbers ? read_index(&index, &input, error) : error_no_memory(error);
	json_decref(index.numbers);
	input_close(&input);
	checkpoint->index = input;
	return r < 0 ? r : read_shards(checkpoint, meter, error);
}
