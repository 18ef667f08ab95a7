/* A growing list of ids, in no order. A zeroed one is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct id_list {
	uint64_t *ids;
	size_t count, capacity;
};

/* Without memory the id is lost, and what it stands for is held until the connection closes. */
void id_list_add(struct id_list *list, uint64_t id);
/* Returns whether the id was there. */
bool id_list_remove(struct id_list *list, uint64_t id);
