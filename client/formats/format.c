#include "client/formats/format.h"

#include <string.h>
#include <strings.h>

#include "client/formats/safetensors.h"

static const struct format formats[] = {
	{ ".safetensors", safetensors_list, safetensors_lay_out },
};

static const struct format *format_by_extension(const char *path)
{
	const char *extension = strrchr(path, '.');

	for (size_t i = 0; extension && i < ARRAY_SIZE(formats); i++)
		if (strcasecmp(extension, formats[i].extension) == 0)
			return &formats[i];
	return NULL;
}

const struct format *format_for_loading(const char *path)
{
	const struct format *format = format_by_extension(path);

	return format ? format : &formats[0];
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
