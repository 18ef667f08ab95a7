#include "client/files/format_table.h"

#include <string.h>
#include <strings.h>

#include "client/files/npy.h"
#include "client/files/safetensors.h"

static const struct format formats[] = {
	{ ".safetensors", safetensors_list, safetensors_lay_out },
	{ ".npy", npy_list, npy_lay_out },
};

static const struct format *format_by_extension(const char *path)
{
	const char *extension = path ? strrchr(path, '.') : NULL;

	for (size_t i = 0; extension && i < ARRAY_SIZE(formats); i++)
		if (strcasecmp(extension, formats[i].extension) == 0)
			return &formats[i];
	return NULL;
}

int format_list(const char *path, struct input *input, struct contents *contents,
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

const struct format *format_for_pipe(const char *path)
{
	const struct format *found = format_by_extension(path);

	return found ? found : &formats[0];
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
