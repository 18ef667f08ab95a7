#include "client/files/format.h"

#include <string.h>

enum dtype format_find_dtype(const char *const names[DTYPE_END], const char *name)
{
	for (int i = DTYPE_NONE + 1; i < DTYPE_END; i++)
		if (names[i] && strcmp(name, names[i]) == 0)
			return (enum dtype)i;
	return DTYPE_NONE;
}
