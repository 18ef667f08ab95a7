#include "client/formats/format.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "client/formats/npy.h"
#include "client/formats/safetensors.h"

static const struct format formats[] = {
	{ ".safetensors", safetensors_list, safetensors_lay_out },
	{ ".npy", npy_list, npy_lay_out },
};

static const struct format *format_by_extension(const char *path)
{
	const char *extension = strrchr(path, '.');

	for (size_t i = 0; extension && i < ARRAY_SIZE(formats); i++)
		if (strcasecmp(extension, formats[i].extension) == 0)
			return &formats[i];
	return NULL;
}

int format_list(const char *path, const struct input *input, struct contents *contents,
                struct error *error)
{
	const struct format *format = format_by_extension(path);
	struct input_start start;

	if (input_read_start(input, &start, error) < 0)
		return -1;
	if (npy_has_magic(&start))
		return npy_list(input, contents, error);
	if (!format || safetensors_has_header(&start))
		return safetensors_list(input, contents, error);
	return format->list(input, contents, error);
}

int format_for_saving(const char *path, const struct format **format, struct error *error)
{
	const struct format *found = format_by_extension(path);
	struct text known = { "" };

	if (found) {
		*format = found;
		return 0;
	}

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		text_append(&known, "%s%s", i ? " or " : "", formats[i].extension);
	return error_set(error, ERROR_INVALID_ARGUMENT,
	                 "its extension names no format that tcopy writes: use %s", known.chars);
}

enum dtype format_find_dtype(const char *const names[DTYPE_END], const char *name)
{
	for (int i = DTYPE_NONE + 1; i < DTYPE_END; i++)
		if (names[i] && strcmp(name, names[i]) == 0)
			return (enum dtype)i;
	return DTYPE_NONE;
}

int format_check_size(const struct input *input, int64_t n_bytes, struct error *error)
{
	if (n_bytes != input->n_bytes)
		return damaged(error,
		               "the file %s: it should have %" PRId64 " bytes, but has %" PRId64,
		               n_bytes > input->n_bytes ? "is cut short" : "has trailing bytes",
		               n_bytes, input->n_bytes);
	return 0;
}

int format_check_header_fits(const struct input *input, int64_t n_bytes, struct error *error)
{
	if (n_bytes > input->n_bytes)
		return damaged(error,
		               "the file is cut short: its header alone needs %" PRId64
		               " bytes, but it has %" PRId64,
		               n_bytes, input->n_bytes);
	return 0;
}
