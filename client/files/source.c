#include "client/files/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/files/digest.h"

/* Of a path or of all the patterns, as JSON. Three of these and the rest fit a source. */
#define MAX_FIELD_BYTES 2400

/* The fields that must be equal. "path" is not one: a folder and its file are the same weights. */
static const struct {
	const char *key;
	const char *label;
	bool is_about_files; /* then only the first that differs is worth naming */
} fields[] = {
	{ "file", "file", true },
	{ "bytes", "size in bytes", true },
	{ "modified_ns", "time of change (modified_ns)", true },
	{ "files_digest", "digest of the shards' sizes and times of change", true },
	{ "variant", "variant", false },
	{ "dtype", "dtype", false },
	{ "keep", "keep", false },
	{ "device", "device", false },
};

static uint64_t digest_add_text(uint64_t digest, const char *text)
{
	return digest_add(digest, text, strlen(text) + 1);
}

static bool fits(const json_t *value)
{
	return value && json_dumpb(value, NULL, 0, JSON_ENCODE_ANY) <= MAX_FIELD_BYTES;
}

/* Text that is too long, or is not UTF-8, is abridged, and a digest keeps it distinct. */
static json_t *describe_text(const char *text)
{
	json_t *value = json_string(text);

	if (fits(value))
		return value;
	json_decref(value);
	return json_sprintf("%s, digest %016" PRIx64, text_quote(text).chars,
	                    digest_add_text(DIGEST_START, text));
}

static int compare_patterns(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Sorted and without repeats, as neither changes what the patterns keep. */
static json_t *describe_keep(const tcopy_load_options *options)
{
	const char **sorted = calloc(options->n_keep + 1, sizeof(*sorted));
	json_t *list = sorted ? json_array() : NULL;
	uint64_t digest = DIGEST_START;
	bool is_whole = list != NULL;

	if (is_whole) {
		memcpy(sorted, options->keep, options->n_keep * sizeof(*sorted));
		qsort(sorted, options->n_keep, sizeof(*sorted), compare_patterns);
	}
	for (size_t i = 0; is_whole && i < options->n_keep; i++) {
		if (i > 0 && strcmp(sorted[i], sorted[i - 1]) == 0)
			continue;
		digest = digest_add_text(digest, sorted[i]);
		is_whole = json_array_append_new(list, describe_text(sorted[i])) == 0;
	}
	free(sorted);
	if (is_whole && fits(list))
		return list;

	json_decref(list);
	return is_whole ? json_pack("[o]", json_sprintf("digest %016" PRIx64, digest)) : NULL;
}

struct totals {
	int64_t n_bytes, modified_ns;
	uint64_t digest;
};

static void totals_add(struct totals *totals, const struct input *input)
{
	/* Unsigned, since a file may claim any year. */
	int64_t modified_ns = (int64_t)((uint64_t)input->modified.tv_sec * 1000000000 +
	                                (uint64_t)input->modified.tv_nsec);

	totals->n_bytes += input->n_bytes;
	totals->modified_ns = MAX(totals->modified_ns, modified_ns);
	totals->digest = digest_add(totals->digest, &input->n_bytes, sizeof(input->n_bytes));
	totals->digest = digest_add(totals->digest, &modified_ns, sizeof(modified_ns));
}

static json_t *describe(const char *path, const char *file, const struct checkpoint *checkpoint,
                        const tcopy_load_options *options, const struct device_id *device)
{
	struct totals totals = { .modified_ns = INT64_MIN, .digest = DIGEST_START };

	if (checkpoint->index.n_bytes > 0)
		totals_add(&totals, &checkpoint->index);
	for (size_t i = 0; i < checkpoint->n_files; i++)
		totals_add(&totals, &checkpoint->files[i].input);

	return json_pack("{s:o, s:o, s:I, s:I, s:o, s:o, s:s?, s:o, s:s}", "path",
	                 describe_text(path), "file", describe_text(file), "bytes",
	                 (json_int_t)totals.n_bytes, "modified_ns", (json_int_t)totals.modified_ns,
	                 "files_digest", json_sprintf("%016" PRIx64, totals.digest), "variant",
	                 options->variant ? describe_text(options->variant) : json_null(), "dtype",
	                 tcopy_dtype_name(options->dtype), "keep",
	                 options->dtype && options->keep ? describe_keep(options) : json_null(),
	                 "device", device_id_text(device).chars);
}

int source_new(const char *path, const struct checkpoint *checkpoint,
               const tcopy_load_options *options, const struct device_id *device, json_t **sourcep,
               struct error *error)
{
	/*
	 * A file that is open but has no path, such as /proc/self/fd/N of a memfd, keeps that name.
	 */
	const char *file = checkpoint->path ? checkpoint->path : path;
	char *real_path = checkpoint->path ? realpath(path, NULL) : NULL;
	char *real_file = checkpoint->path ? realpath(file, NULL) : NULL;
	json_t *source = describe(real_path ? real_path : path, real_file ? real_file : file,
	                          checkpoint, options, device);

	free(real_path);
	free(real_file);
	if (!source)
		return error_no_memory(error);
	*sourcep = source;
	return 0;
}

static struct text show(const json_t *value)
{
	struct text text = { "" };
	const json_t *item;
	size_t i;

	if (json_is_string(value))
		return text_quote(json_string_value(value));

	if (json_is_integer(value)) {
		text_append(&text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	} else if (json_is_array(value)) {
		text_append(&text, "[");
		json_array_foreach(value, i, item)
			if (json_is_string(item))
				text_append(&text, "%s%s", i ? ", " : "",
				            text_quote(json_string_value(item)).chars);
		text_append(&text, "]");
	} else {
		text_append(&text, "none");
	}
	return text;
}

bool source_matches(const json_t *loaded, const json_t *wanted, struct error *differences)
{
	bool matches = true;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		const json_t *was = json_object_get(loaded, fields[i].key);
		const json_t *is = json_object_get(wanted, fields[i].key);

		if (json_equal(was, is) || (!matches && fields[i].is_about_files))
			continue;
		error_append(differences, "%s%s %s, not %s", matches ? "" : "; ", fields[i].label,
		             show(was).chars, show(is).chars);
		matches = false;
	}
	return matches;
}
