/*
 * An intrusive hash table that keeps the order of insertion. A zeroed one is empty, and an empty
 * one owns no memory. It is resized a few buckets at a time, so no call takes long at any size.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "src/base/error.h"

/* Lookups return its address, so it is usually the first member of what the table holds. */
struct table_link {
	struct table_link *prev, *next; /* in the order of insertion */
	struct table_link *chain;       /* the next in its bucket */
	const void *key;
	uint32_t key_bytes, hash;
};

struct table_buckets {
	struct table_link **list;
	size_t count; /* 0, or a power of two */
};

struct table {
	struct table_link *head;
	size_t count;
	struct table_buckets buckets;
	struct table_buckets old; /* during a resize, those from n_moved on still count */
	size_t n_moved;
	struct table_cursor *cursors;
};

/* A place in a table that stays valid while links are added and removed. */
struct table_cursor {
	struct table *table;
	struct table_link *link;
	struct table_cursor *next;
};

/* @key stays valid while @link is. Of several links with equal keys, a lookup finds any. */
int table_add(struct table *table, struct table_link *link, const void *key, size_t key_bytes,
              struct error *error);
void table_remove(struct table *table, struct table_link *link);

/* These return a link, or NULL. */
void *table_find(const struct table *table, const void *key, size_t key_bytes);
void *table_first(const struct table *table);
void *table_next(const struct table_link *link);

size_t table_count(const struct table *table);

/* Starts at the first link. The table must outlast the cursor. */
void table_cursor_init(struct table_cursor *cursor, struct table *table);
/* Returns the link at the cursor, or NULL at the end, and moves on. */
void *table_cursor_take(struct table_cursor *cursor);
/* Accepts a zeroed one, and leaves it so. */
void table_cursor_deinit(struct table_cursor *cursor);
