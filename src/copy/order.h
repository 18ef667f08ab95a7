/*
 * Keeps one connection's copies in the order sent wherever they touch the same storage, and nowhere
 * else. Each busy storage has a line, and a copy starts when it is first in all of its lines.
 */
#pragma once

#include <stdbool.h>

#include "src/base/table.h"

/* A zeroed one is ready. */
struct order {
	struct table lines;
	struct ticket *alone; /* the only one, which joins its lines when a second comes */
};

struct ticket {
	void (*start)(struct ticket *ticket);
	struct place *places;
	size_t n_places;
	size_t n_joined;
	size_t n_blocked;
};

/* Call it for each new copy, before the others here. */
int order_prepare(struct order *order, struct error *error);

/* Calls the ticket's start, now or during a later order_leave(). @storages may repeat. */
int order_enter(struct order *order, struct ticket *ticket, const uint64_t *storages,
                size_t n_storages, struct error *error);
void order_leave(struct order *order, struct ticket *ticket);

bool order_is_busy(const struct order *order, uint64_t storage);
