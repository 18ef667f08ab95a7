/*
 * Keeps one client's copies in the order of their calls wherever they touch the same storage, and
 * nowhere else. Each busy storage has a line, and a copy starts when its ticket is first in all of
 * its lines. The daemon and the library both use this, each under its own locking.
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

/* Call it before each order_enter(), and before asking about storages. */
int order_prepare(struct order *order, struct error *error);

/* Calls the ticket's start, now or during a later order_leave(). @storages may repeat. */
int order_enter(struct order *order, struct ticket *ticket, const uint64_t *storages,
                size_t n_storages, struct error *error);
void order_leave(struct order *order, struct ticket *ticket);

bool order_is_busy(const struct order *order, uint64_t storage);
/* The ticket that has been in the storage's line the longest, or NULL. */
struct ticket *order_first(const struct order *order, uint64_t storage);
