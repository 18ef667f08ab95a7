#include "src/base/table.h"

#include "src/base/hash.h"

/* Clients choose names and keys, and could otherwise put them all in one bucket. */
static struct hash_key secret;

/* Before any other constructor, which may fill a table. */
__attribute__((constructor(101))) static void choose_secret(void)
{
	secret = hash_key_random();
}

/* Most keys are ids. */
static unsigned hash_of(const void *key, size_t key_bytes)
{
	uint64_t id;

	if (key_bytes != sizeof(id))
		return (unsigned)hash_bytes(&secret, key, key_bytes);
	memcpy(&id, key, sizeof(id));
	return (unsigned)hash_word(&secret, id);
}

/* uthash would wait for a chain of ten, and each link of a chain is a cache miss. */
static void keep_chains_short(UT_hash_table *buckets)
{
	UNUSED int stays_as_it_is = 0;

	if (buckets->num_items > buckets->num_buckets)
		HASH_EXPAND_BUCKETS(hh, buckets, stays_as_it_is);
}

int table_add(struct table *table, struct table_link *link, void *key, size_t key_bytes,
              struct error *error)
{
	unsigned hash = hash_of(key, key_bytes);

	HASH_ADD_KEYPTR_BYHASHVALUE(hh, table->head, key, key_bytes, hash, link);
	if (!link->hh.tbl)
		return error_no_memory(error);

	keep_chains_short(link->hh.tbl);
	return 0;
}

void table_remove(struct table *table, struct table_link *link)
{
	HASH_DELETE(hh, table->head, link);
}

void *table_find(const struct table *table, const void *key, size_t key_bytes)
{
	unsigned hash = hash_of(key, key_bytes);
	struct table_link *link;

	HASH_FIND_BYHASHVALUE(hh, table->head, key, key_bytes, hash, link);
	return link;
}

void *table_first(const struct table *table)
{
	return table->head;
}

void *table_next(const struct table_link *link)
{
	return link->hh.next;
}

size_t table_count(const struct table *table)
{
	return HASH_COUNT(table->head);
}
