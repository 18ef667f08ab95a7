/*
 * Work that only the event thread may do, and that grows with a bundle or with a client's holdings.
 * Each turn of the loop has credit for about a thousand items of it. So a small chore is done when
 * its start returns, and a large one goes on between other clients' requests.
 */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "src/base/error.h"

struct chore {
	/* Works for as long as chores_spend() allows. Returns true, and may free it, when done. */
	bool (*step)(struct chore *chore);
	struct chore *prev, *next;
};

struct chores {
	struct event *next_turn;
	struct chore *queue;
	int credit;
};

/* It needs chores_deinit() even if this fails. */
int chores_init(struct chores *chores, struct event_base *base, struct error *error);
/* Finishes them first. */
void chores_deinit(struct chores *chores);

/* The first of these gives it a step at once, and the second leaves that to its turn. */
void chores_start(struct chores *chores, struct chore *chore);
void chores_queue(struct chores *chores, struct chore *chore);
bool chores_are_pending(const struct chores *chores);

/* Whether this turn has room for more work, which then costs @n_items. */
static inline bool chores_spend(struct chores *chores, int n_items)
{
	if (chores->credit <= 0)
		return false;
	chores->credit -= n_items;
	return true;
}
