/* The hash table, and its keyed hashes. */
#include "src/base/table.h"

#include <stdlib.h>
#include <uthash.h>

#include "src/base/hash.h"
#include "tests/support/runner.h"

#define N_ITEMS 4096
#define MAX_CHAIN 16

struct item {
	struct table_link link;
	uint64_t key[2];
};

/* From CPython, whose hash of bytes is SipHash-1-3, with a key of zero if PYTHONHASHSEED=0. */
TEST(bytes_are_hashed_by_siphash)
{
	struct hash_key key = { { 0, 0 } };

	ck_assert_uint_eq(hash_bytes(&key, "a", 1), 0x407448d2b89b1813);
	ck_assert_uint_eq(hash_bytes(&key, "model.layers.0.w", 16), 0x91d651537bb7d233);
	ck_assert_uint_eq(hash_bytes(&key, "model.layers.0.weight", 21), 0xcc30a428d434e57);
}

/*
 * What tables would use without a secret: one multiplication for an id, and else a usual library's.
 */
static unsigned unkeyed_hash(const uint64_t *key, size_t key_bytes)
{
	unsigned hash;

	if (key_bytes == sizeof(*key))
		return __builtin_bswap32(
			(uint32_t)((*key ^ *key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32));
	HASH_VALUE(key, key_bytes, hash);
	return hash;
}

TEST_LOOP(keys_that_were_chosen_to_collide_spread_and_keep_their_order, 2)
{
	struct item *items = calloc(N_ITEMS, sizeof(*items));
	size_t key_bytes = _i ? 16 : 8;
	struct table table = { 0 };
	const struct item *item;
	uint64_t candidate = 0;
	struct error error;

	for (size_t i = 0; i < N_ITEMS; i++) {
		do
			items[i].key[0] = candidate++;
		while (unkeyed_hash(items[i].key, key_bytes) % 1024 != 0);
		ck_assert_int_eq(table_add(&table, &items[i].link, items[i].key, key_bytes, &error),
		                 0);
	}
	for (size_t i = 0; i < N_ITEMS; i++) {
		size_t length = 0;

		for (const struct table_link *link = &items[i].link; link; link = link->chain)
			length++;
		ck_assert_uint_le(length, MAX_CHAIN);
	}

	for (size_t i = 0; (item = table_first(&table)); i++) {
		ck_assert_ptr_eq(item, &items[i]);
		ck_assert_ptr_eq(table_find(&table, items[i].key, key_bytes), item);
		table_remove(&table, &items[i].link);
	}
	free(items);
}

TEST(every_key_is_found_while_the_table_grows_and_shrinks)
{
	struct item *items = calloc(N_ITEMS, sizeof(*items));
	struct table table = { 0 };
	struct error error;

	for (size_t step = 0; step < 2 * N_ITEMS; step++) {
		size_t first = step < N_ITEMS ? 0 : step - N_ITEMS + 1,
		       end = MIN(step + 1, N_ITEMS);
		struct item *item = &items[step % N_ITEMS];

		item->key[0] = step % N_ITEMS;
		if (step >= N_ITEMS)
			table_remove(&table, &item->link);
		else if (table_add(&table, &item->link, item->key, 8, &error) < 0)
			ck_abort_msg("%s", error.message);
		for (uint64_t key = step % 61; key < N_ITEMS; key += 61)
			if (table_find(&table, &key, 8) !=
			    (key >= first && key < end ? &items[key] : NULL))
				ck_abort_msg("key %d at step %zu", (int)key, step);
		if (table.buckets.count > 32 * (table_count(&table) + 1))
			ck_abort_msg("%zu buckets at step %zu", table.buckets.count, step);
	}
	ck_assert_ptr_null(table.buckets.list);
	free(items);
}

TEST(a_cursor_passes_over_what_is_removed)
{
	struct item items[4] = {
		{ .key = { 0 } }, { .key = { 1 } }, { .key = { 2 } }, { .key = { 3 } }
	};
	struct table_cursor cursor;
	struct table table = { 0 };
	struct error error;

	for (size_t i = 0; i < 4; i++)
		ck_assert_int_eq(table_add(&table, &items[i].link, items[i].key, 8, &error), 0);
	table_cursor_init(&cursor, &table);
	ck_assert_ptr_eq(table_cursor_take(&cursor), &items[0]);
	for (size_t i = 0; i < 3; i++)
		table_remove(&table, &items[i].link);
	ck_assert_ptr_eq(table_cursor_take(&cursor), &items[3]);
	ck_assert_ptr_null(table_cursor_take(&cursor));
	table_cursor_deinit(&cursor);
	table_remove(&table, &items[3].link);
}
