#include "client/link/id_list.h"

#include <stdlib.h>

#include "src/base/util.h"

void id_list_add(struct id_list *list, uint64_t id)
{
	if (list->count == list->capacity) {
		size_t capacity = MAX(2 * list->capacity, 16);
		uint64_t *ids = reallocarray(list->ids, capacity, sizeof(*ids));

		if (!ids)
			return;
		list->ids = ids;
		list->capacity = capacity;
	}
	list->ids[list->count++] = id;
}

bool id_list_remove(struct id_list *list, uint64_t id)
{
	for (size_t i = 0; i < list->count; i++) {
		if (list->ids[i] == id) {
			list->ids[i] = list->ids[--list->count];
			return true;
		}
	}
	return false;
}
