#include "client/files/format.h"

#include <inttypes.h>
#include <string.h>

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
