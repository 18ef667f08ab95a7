/* An intrusive hash table that keeps the order of insertion. A zeroed one is empty. */
#pragma once

#define HASH_NONFATAL_OOM 1
/* Most keys are ids, and a constant size needs no call. */
#define HASH_KEYCMP(a, b, n_bytes) ((n_bytes) == 8 ? memcmp(a, b, 8) : memcmp(a, b, n_bytes))
#include <uthash.h>

#include "src/base/error.h"

/* Must be the first member of what the table holds. */
struct table_link {
	UT_hash_handle hh;
};

struct table {
	struct table_link *head;
};

/* @key is not in the table yet, and stays valid while @link is. */
int table_add(struct table *table, struct table_link *link, void *key, size_t key_bytes,
              struct error *error);
void table_remove(struct table *table, struct table_link *link);

/* These return the object, or NULL. */
void *table_find(const struct table *table, const void *key, size_t key_bytes);
void *table_first(const struct table *table);
void *table_next(const struct table_link *link);

size_t table_count(const struct table *table);
