#include "src/base/table.h"

#include "src/base/util.h"

/* Most keys are ids, for which one multiplication mixes well enough. */
static unsigned hash_of(const void *key, size_t key_bytes)
{
	unsigned hash;
	uint64_t id;

	if (key_bytes != sizeof(id)) {
		HASH_VALUE(key, key_bytes, hash);
		return hash;
	}
	memcpy(&id, key, sizeof(id));
	id = (id ^ id >> 32) * UINT64_C(0x9e3779b97f4a7c15);
	return __builtin_bswap32((uint32_t)(id >> 32));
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
