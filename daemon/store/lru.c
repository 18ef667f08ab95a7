#include "daemon/store/lru.h"

#include <utlist.h>

void lru_remove(struct lru_link *link)
{
	if (link->list)
		DL_DELETE(*link->list, link);
	link->list = NULL;
}

void lru_append(struct lru_link **list, struct lru_link *link)
{
	lru_remove(link);
	DL_APPEND(*list, link);
	link->list = list;
}

void lru_touch(struct lru_link *link)
{
	if (link->list)
		lru_append(link->list, link);
}

void lru_begin(struct lru_link **list, struct lru_link *cursor)
{
	*cursor = (struct lru_link){ .list = list, .is_cursor = true };
	DL_PREPEND(*list, cursor);
}

struct lru_link *lru_take(struct lru_link *cursor)
{
	struct lru_link *next = cursor->next;

	while (next && next->is_cursor)
		next = next->next;
	if (!next)
		return NULL;

	DL_DELETE(*cursor->list, cursor);
	DL_APPEND_ELEM(*cursor->list, next, cursor);
	return next;
}
