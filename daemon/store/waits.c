#include "daemon/store/waits.h"

#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

#include "src/base/text.h"

#define WAITS_PER_SESSION 4096

struct queue {
	struct table_link link;
	struct table *table; /* the watches or the locks */
	struct wait *waits;
	char name[];
};

static int queue_get(struct table *table, const char *name, struct queue **queuep,
                     struct error *error)
{
	size_t length = strlen(name);
	struct queue *queue = table_find(table, name, length);

	if (!queue) {
		queue = calloc(1, sizeof(*queue) + length + 1);
		if (!queue)
			return error_no_memory(error);
		queue->table = table;
		memcpy(queue->name, name, length + 1);
		if (table_add(table, &queue->link, queue->name, length, error) < 0) {
			free(queue);
			return -1;
		}
	}
	*queuep = queue;
	return 0;
}

static int check_room(const struct waits *waits, uint64_t id, struct error *error)
{
	if (table_find(&waits->table, &id, sizeof(id)))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the request id %" PRIu64 " is in use by a watch or a lock", id);
	if (table_count(&waits->table) >= WAITS_PER_SESSION)
		return error_set(error, ERROR_LIMIT,
		                 "too many waits and locks: the limit is %d for a connection",
		                 WAITS_PER_SESSION);
	return 0;
}

/* Frees @wait if it fails. */
static int join(struct waits *waits, struct table *table, const char *name, struct wait *wait,
                struct error *error)
{
	if (check_room(waits, wait->id, error) < 0 ||
	    table_add(&waits->table, &wait->link, &wait->id, sizeof(wait->id), error) < 0) {
		free(wait);
		return -1;
	}
	if (account_charge(waits->account, ALLOWANCE_WAITS, 1, error) == 0 &&
	    queue_get(table, name, &wait->queue, error) < 0)
		account_refund(waits->account, ALLOWANCE_WAITS, 1);
	if (!wait->queue) {
		table_remove(&waits->table, &wait->link);
		free(wait);
		return -1;
	}

	wait->waits = waits;
	DL_APPEND(wait->queue->waits, wait);
	return 0;
}

static void answer(struct wait *wait, uint64_t version, const struct error *failure)
{
	if (!wait->is_answered)
		wait->answer(wait, version, failure);
	wait->is_answered = true;
}

static void wait_free(struct wait *wait)
{
	struct queue *queue = wait->queue;
	struct error error;

	if (!wait->is_answered) {
		error_set(&error, ERROR_CANCELLED, "the wait for %s was called off",
		          text_quote(queue->name).chars);
		answer(wait, 0, &error);
	}
	DL_DELETE(queue->waits, wait);
	table_remove(&wait->waits->table, &wait->link);
	account_refund(wait->waits->account, ALLOWANCE_WAITS, 1);
	free(wait);

	if (!queue->waits) {
		table_remove(queue->table, &queue->link);
		free(queue);
	} else if (queue->waits->is_lock) {
		answer(queue->waits, 0, NULL);
	}
}

int waits_watch(struct waits *waits, struct wait_queues *queues, const char *name,
                uint64_t newer_than, struct wait *wait, struct error *error)
{
	wait->newer_than = newer_than;
	return join(waits, &queues->watches, name, wait, error);
}

int waits_lock(struct waits *waits, struct wait_queues *queues, const char *name, bool may_queue,
               struct wait *wait, struct error *error)
{
	const struct queue *queue = table_find(&queues->locks, name, strlen(name));

	if (queue && !may_queue) {
		const struct credentials *holder = queue->waits->waits->peer;

		free(wait);
		return error_set(error, ERROR_TIMEOUT, "the lock on %s is held by pid %d (uid %u)",
		                 text_quote(name).chars, holder->pid, holder->uid);
	}

	wait->is_lock = true;
	if (join(waits, &queues->locks, name, wait, error) < 0)
		return -1;
	answer(wait->queue->waits, 0, NULL);
	return 0;
}

void waits_end(struct waits *waits, uint64_t id)
{
	struct wait *wait = table_find(&waits->table, &id, sizeof(id));

	if (wait)
		wait_free(wait);
}

void wait_queues_announce(struct wait_queues *queues, const char *name, uint64_t version)
{
	struct queue *queue = table_find(&queues->watches, name, strlen(name));
	struct wait *next;

	for (struct wait *wait = queue ? queue->waits : NULL; wait; wait = next) {
		next = wait->next;
		if (version > wait->newer_than) {
			answer(wait, version, NULL);
			wait_free(wait);
		}
	}
}

void wait_queues_fail(struct wait_queues *queues, const char *name, const struct error *failure)
{
	struct queue *queue;

	while ((queue = table_find(&queues->watches, name, strlen(name)))) {
		answer(queue->waits, 0, failure);
		wait_free(queue->waits);
	}
}
