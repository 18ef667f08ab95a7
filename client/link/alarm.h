/*
 * How a waiter that has no thread learns that something has ended, whichever thread saw that. Each
 * list of alarms belongs to one link, whose lock covers it, and is held while they ring.
 */
#pragma once

#include <stddef.h>
#include <utlist.h>

/* Set the callback, and zero the rest. */
struct alarm {
	void (*ring)(struct alarm *alarm);
	struct alarm **list; /* NULL unless it is set */
	struct alarm *prev, *next;
};

static inline void alarm_set(struct alarm *alarm, struct alarm **list)
{
	alarm->list = list;
	DL_APPEND(*list, alarm);
}

static inline void alarm_clear(struct alarm *alarm)
{
	if (alarm->list)
		DL_DELETE(*alarm->list, alarm);
	alarm->list = NULL;
}

/* Empties the list. */
static inline void alarms_ring(struct alarm **list)
{
	while (*list) {
		struct alarm *alarm = *list;

		DL_DELETE(*list, alarm);
		alarm->list = NULL;
		alarm->ring(alarm);
	}
}
