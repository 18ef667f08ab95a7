/* Someone who waits on the event thread for something to end. */
#pragma once

#include <utlist.h>

#include "src/base/error.h"

struct waiter {
	/* With NULL for a success. It may free the waiter. */
	void (*done)(struct waiter *waiter, const struct error *failure);
	struct waiter *prev, *next;
};

/* Empties the list. */
static inline void waiters_wake(struct waiter **list, const struct error *failure)
{
	while (*list) {
		struct waiter *waiter = *list;

		DL_DELETE(*list, waiter);
		waiter->done(waiter, failure);
	}
}
