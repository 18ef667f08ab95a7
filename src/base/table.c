#include "src/base/table.h"

int table_add(struct table *table, struct table_link *link, void *key, size_t key_bytes,
              struct error *error)
{
	HASH_ADD_KEYPTR(hh, table->head, key, key_bytes, link);
	return link->hh.tbl ? 0 : error_no_memory(error);
}

void table_remove(struct table *table, struct table_link *link)
{
	HASH_DELETE(hh, table->head, link);
}

void *table_find(const struct table *table, const void *key, size_t key_bytes)
{
	struct table_link *link;

	HASH_FIND(hh, table->head, key, key_bytes, link);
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
