/*
 * Watches and locks: waits that queue on a name, which need not be published. A watch leaves its
 * queue when it is answered. A lock's queue starts with its holder.
 */
#pragma once

#include "daemon/memory/ownership.h"
#include "daemon/store/account.h"

/* The queues, by name. A zeroed set is empty. */
struct wait_queues {
	struct table watches, locks;
};

/* One session's waits. */
struct waits {
	struct table table;
	struct account *account;
	const struct credentials *peer;
};

/* The start of a block from malloc(). The caller sets the first part, and zeroes the rest. */
struct wait {
	struct table_link link;
	uint64_t id;
	/* Called once, now or later. @version is a watch's. */
	void (*answer)(struct wait *wait, uint64_t version, const struct error *failure);

	struct waits *waits;
	struct queue *queue;
	bool is_lock, is_answered;
	uint64_t newer_than;
	struct wait *prev, *next;
};

/* Both take @wait, even if they fail. */
int waits_watch(struct waits *waits, struct wait_queues *queues, const char *name,
                uint64_t newer_than, struct wait *wait, struct error *error);
/* Unless @may_queue, a lock that is held is an ERROR_TIMEOUT. */
int waits_lock(struct waits *waits, struct wait_queues *queues, const char *name, bool may_queue,
               struct wait *wait, struct error *error);

/* Ends a wait or releases a lock. An unknown id is nothing to do. */
void waits_end(struct waits *waits, uint64_t id);
/* Answers the watches that a name's new version satisfies. */
void wait_queues_announce(struct wait_queues *queues, const char *name, uint64_t version);
/* Answers them all with @failure. */
void wait_queues_fail(struct wait_queues *queues, const char *name, const struct error *failure);
