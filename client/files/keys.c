#include "client/files/keys.h"

#include <stdlib.h>
#include <string.h>

static int compare_records(const void *left, const void *right)
{
	const char **a = *(const char **const *)left;
	const char **b = *(const char **const *)right;
	int order = strcmp(*a, *b);

	return order ? order : (a > b) - (a < b);
}

int keys_init(struct keys *keys, void *records, size_t count, size_t size, struct error *error)
{
	const char ***sorted = calloc(MAX(count, 1), sizeof(*sorted));

	if (!sorted)
		return error_no_memory(error);

	for (size_t i = 0; i < count; i++)
		sorted[i] = (const char **)((char *)records + i * size);
	qsort(sorted, count, sizeof(*sorted), compare_records);
	*keys = (struct keys){ sorted, count };
	return 0;
}

void keys_deinit(struct keys *keys)
{
	free(keys->sorted);
	*keys = (struct keys){ 0 };
}

static int compare_key(const void *key, const void *record)
{
	return strcmp(key, **(const char **const *)record);
}

void *keys_find(const struct keys *keys, const char *key)
{
	const char ***found = bsearch(key, keys->sorted, keys->count, sizeof(*found), compare_key);

	return found ? *found : NULL;
}

bool keys_repeats(const struct keys *keys, size_t place)
{
	return place > 0 && strcmp(*keys->sorted[place], *keys->sorted[place - 1]) == 0;
}
