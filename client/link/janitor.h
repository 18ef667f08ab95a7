/*
 * A thread for chores that no call is there to do. It starts with the first chore, ticks while
 * there are any, and otherwise costs nothing.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

struct janitor {
	/* Called without the lock. Returns whether chores are left. */
	bool (*do_chores)(struct janitor *janitor);

	pthread_mutex_t *lock; /* its owner's, for the rest */
	pthread_cond_t wanted;
	pthread_t thread;
	bool has_thread;
	bool has_chores;
	bool is_stopping;
};

void janitor_init(struct janitor *janitor, pthread_mutex_t *lock,
                  bool (*do_chores)(struct janitor *janitor));
/* With the lock held. If no thread can start, the chores wait for the next try. */
void janitor_wake(struct janitor *janitor);
/* Without the lock. Ends the thread for good. */
void janitor_stop(struct janitor *janitor);
void janitor_deinit(struct janitor *janitor);

/* In a forked child, which may exec next or enter a namespace: no thread starts between these. */
void janitor_suspend_after_fork(struct janitor *janitor);
void janitor_resume_after_fork(struct janitor *janitor);
