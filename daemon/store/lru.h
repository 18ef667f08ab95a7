/* A list in the order of last use, the longest idle first, that can be walked over many turns. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A zeroed one is in no list. */
struct lru_link {
	struct lru_link **list;
	struct lru_link *prev, *next;
	bool is_cursor;
};

/* Puts it last, wherever it was. */
void lru_append(struct lru_link **list, struct lru_link *link);
/* For one that is in no list, these two are nothing to do. */
void lru_touch(struct lru_link *link);
void lru_remove(struct lru_link *link);

/* A cursor is a link of its own, which lru_remove() ends. What is touched may be met again. */
void lru_begin(struct lru_link **list, struct lru_link *cursor);
/* NULL at the end. */
struct lru_link *lru_take(struct lru_link *cursor);
