/* Finds records by their keys. It takes 8 bytes for each, where a hash table would take 60. */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

/* Valid until the records move. Zeroed, it is empty. */
struct keys {
	const char ***sorted; /* equal keys keep the order of their records */
	size_t count;
};

/* Each of the @count records has @size bytes, and starts with a pointer to its key. */
int keys_init(struct keys *keys, void *records, size_t count, size_t size, struct error *error);
void keys_deinit(struct keys *keys);

/* The record, or NULL. */
void *keys_find(const struct keys *keys, const char *key);

/* Whether the key at @place in the sorted order is also that of an earlier record. */
bool keys_repeats(const struct keys *keys, size_t place);
