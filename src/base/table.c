#include "src/base/table.h"

#include <stdlib.h>
#include <utlist.h>

#include "src/base/hash.h"

#define MIN_BUCKETS 8
#define IDS_PER_RUN 64
/* With each change. That ends a resize well before the next one is due. */
#define BUCKETS_MOVED_BY_ADD 4
#define BUCKETS_MOVED_BY_REMOVE 16

/* Clients choose names and keys, and could otherwise put them all in one bucket. */
static struct hash_key secret;

/* Before any other constructor, which may fill a table. */
__attribute__((constructor(101))) static void choose_secret(void)
{
	secret = hash_key_random();
}

/* Most keys are ids, made and used in order. So neighbours get neighbouring buckets. */
static unsigned hash_of(const void *key, size_t key_bytes)
{
	uint64_t id;

	if (key_bytes != sizeof(id))
		return (unsigned)hash_bytes(&secret, key, key_bytes);
	memcpy(&id, key, sizeof(id));
	return (unsigned)(hash_word(&secret, id / IDS_PER_RUN) + id % IDS_PER_RUN);
}

static struct table_link **bucket_for(const struct table *table, uint32_t hash)
{
	size_t old_place = hash & (table->old.count - 1);

	if (table->old.count > 0 && old_place >= table->n_moved)
		return &table->old.list[old_place];
	return &table->buckets.list[hash & (table->buckets.count - 1)];
}

static void chain(struct table *table, struct table_link *link)
{
	struct table_link **bucket = bucket_for(table, link->hash);

	link->chain = *bucket;
	*bucket = link;
}

static void buckets_deinit(struct table_buckets *buckets)
{
	free((void *)buckets->list);
	*buckets = (struct table_buckets){ 0 };
}

static void continue_resize(struct table *table, int n_buckets)
{
	for (int i = 0; i < n_buckets && table->n_moved < table->old.count; i++) {
		struct table_link *link = table->old.list[table->n_moved++];

		for (struct table_link *next; link; link = next) {
			next = link->chain;
			chain(table, link);
		}
	}
	if (table->n_moved == table->old.count)
		buckets_deinit(&table->old);
}

static bool begin_resize(struct table *table, size_t n_buckets)
{
	struct table_link **list = calloc(n_buckets, sizeof(struct table_link *));

	if (!list)
		return false;

	table->old = table->buckets;
	table->n_moved = 0;
	table->buckets = (struct table_buckets){ list, n_buckets };
	return true;
}

int table_add(struct table *table, struct table_link *link, const void *key, size_t key_bytes,
              struct error *error)
{
	if (table->old.count > 0)
		continue_resize(table, BUCKETS_MOVED_BY_ADD);
	else if (table->count >= table->buckets.count &&
	         !begin_resize(table, MAX(2 * table->buckets.count, MIN_BUCKETS)))
		return error_no_memory(error);

	link->key = key;
	link->key_bytes = (uint32_t)key_bytes;
	link->hash = hash_of(key, key_bytes);
	chain(table, link);
	DL_APPEND(table->head, link);
	table->count++;
	return 0;
}

void table_remove(struct table *table, struct table_link *link)
{
	struct table_link **place = bucket_for(table, link->hash);

	while (*place != link)
		place = &(*place)->chain;
	*place = link->chain;
	for (struct table_cursor *cursor = table->cursors; cursor; cursor = cursor->next)
		if (cursor->link == link)
			cursor->link = link->next;
	DL_DELETE(table->head, link);

	if (--table->count == 0) {
		buckets_deinit(&table->buckets);
		buckets_deinit(&table->old);
	} else if (table->old.count > 0) {
		continue_resize(table, BUCKETS_MOVED_BY_REMOVE);
	} else if (table->buckets.count > MIN_BUCKETS && table->count < table->buckets.count / 8) {
		begin_resize(table, table->buckets.count / 2);
	}
}

/* Most keys are ids, and a constant size needs no call. */
static bool has_key(const struct table_link *link, const void *key, size_t key_bytes)
{
	return link->key_bytes == key_bytes &&
	       (key_bytes == 8 ? memcmp(link->key, key, 8) : memcmp(link->key, key, key_bytes)) ==
	               0;
}

void *table_find(const struct table *table, const void *key, size_t key_bytes)
{
	uint32_t hash = hash_of(key, key_bytes);
	struct table_link *link = table->count > 0 ? *bucket_for(table, hash) : NULL;

	while (link && (link->hash != hash || !has_key(link, key, key_bytes)))
		link = link->chain;
	return link;
}

void *table_first(const struct table *table)
{
	return table->head;
}

void *table_next(const struct table_link *link)
{
	return link->next;
}

size_t table_count(const struct table *table)
{
	return table->count;
}

void table_cursor_init(struct table_cursor *cursor, struct table *table)
{
	*cursor = (struct table_cursor){ table, table->head, table->cursors };
	table->cursors = cursor;
}

void *table_cursor_take(struct table_cursor *cursor)
{
	struct table_link *link = cursor->link;

	if (link)
		cursor->link = link->next;
	return link;
}

void table_cursor_deinit(struct table_cursor *cursor)
{
	if (cursor->table)
		LL_DELETE(cursor->table->cursors, cursor);
	*cursor = (struct table_cursor){ 0 };
}
