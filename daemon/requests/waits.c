/*
 * Watches and locks: requests that queue on a name, which need not be published. A watch leaves its
 * queue when it is answered. A lock's queue starts with its holder.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"
#include "src/base/log.h"

#define WAITS_PER_CONNECTION 4096

struct queue {
	struct table_link link;
	struct table *table; /* the server's watches or its locks */
	struct wait *waits;
	char name[];
};

struct wait {
	struct table_link link; /* in its connection, by request id */
	struct call call;
	struct queue *queue;
	bool answered;
	uint64_t newer_than; /* of a watch */
	struct wait *prev, *next;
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

static int check_room(const struct call *call, struct error *error)
{
	const struct connection *connection = call->connection;

	if (table_find(&connection->waits, &call->id, sizeof(call->id)))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the request id %" PRIu64 " is in use by a watch or a lock",
		                 call->id);
	if (table_count(&connection->waits) >= WAITS_PER_CONNECTION)
		return error_set(error, ERROR_LIMIT,
		                 "too many waits and locks: the limit is %d for a connection",
		                 WAITS_PER_CONNECTION);
	return 0;
}

static int wait_new(const struct call *call, struct table *table, const char *name,
                    struct wait **waitp, struct error *error)
{
	struct connection *connection = call->connection;
	struct wait *wait;

	if (check_room(call, error) < 0)
		return -1;
	wait = calloc(1, sizeof(*wait));
	if (!wait)
		return error_no_memory(error);

	wait->call = *call;
	if (table_add(&connection->waits, &wait->link, &wait->call.id, sizeof(call->id), error) <
	    0) {
		free(wait);
		return -1;
	}
	if (account_charge(connection->account, ALLOWANCE_WAITS, 1, error) == 0 &&
	    queue_get(table, name, &wait->queue, error) < 0)
		account_refund(connection->account, ALLOWANCE_WAITS, 1);
	if (!wait->queue) {
		table_remove(&connection->waits, &wait->link);
		free(wait);
		return -1;
	}

	DL_APPEND(wait->queue->waits, wait);
	*waitp = wait;
	return 0;
}

static void give_lock(struct wait *wait)
{
	if (!wait->answered)
		call_succeed(&wait->call);
	wait->answered = true;
}

static void wait_free(struct wait *wait)
{
	struct connection *connection = wait->call.connection;
	struct queue *queue = wait->queue;
	struct error error;

	if (!wait->answered) {
		error_set(&error, ERROR_CANCELLED, "the wait for %s was called off",
		          text_quote(queue->name).chars);
		call_fail(&wait->call, &error);
	}
	DL_DELETE(queue->waits, wait);
	table_remove(&connection->waits, &wait->link);
	account_refund(connection->account, ALLOWANCE_WAITS, 1);
	free(wait);

	if (!queue->waits) {
		table_remove(queue->table, &queue->link);
		free(queue);
	} else if (queue->table == &connection->server->locks) {
		give_lock(queue->waits);
	}
}

void waits_announce(struct server *server, const char *name, uint64_t version)
{
	struct queue *queue = table_find(&server->watches, name, strlen(name));
	struct wait *next;

	for (struct wait *wait = queue ? queue->waits : NULL; wait; wait = next) {
		next = wait->next;
		if (version > wait->newer_than) {
			call_reply_with_version(&wait->call, version);
			wait->answered = true;
			wait_free(wait);
		}
	}
}

int request_watch(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct server *server = call->connection->server;
	struct wire_text name;
	struct wait *wait;
	uint64_t version;

	if (wire_to_name(request->watch->name, &name, error) < 0)
		return -1;
	version = names_version(&server->names, name.chars);
	if (version > request->watch->newer_than) {
		call_reply_with_version(call, version);
		return 0;
	}

	if (wait_new(call, &server->watches, name.chars, &wait, error) < 0)
		return -1;
	wait->newer_than = request->watch->newer_than;
	return 0;
}

int request_lock(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct table *locks = &call->connection->server->locks;
	const struct queue *queue;
	struct wire_text name;
	struct wait *wait;

	if (wire_to_name(request->lock->name, &name, error) < 0)
		return -1;
	queue = table_find(locks, name.chars, strlen(name.chars));
	if (queue && !request->lock->wait)
		return error_set(error, ERROR_TIMEOUT, "the lock on %s is held by pid %d (uid %u)",
		                 text_quote(name.chars).chars,
		                 queue->waits->call.connection->peer.pid,
		                 queue->waits->call.connection->peer.uid);

	if (wait_new(call, locks, name.chars, &wait, error) < 0)
		return -1;
	give_lock(wait->queue->waits);
	return 0;
}

int request_release(const struct call *call, const Tcopy__Request *request,
                    struct error *error UNUSED)
{
	struct wait *wait = table_find(&call->connection->waits, &request->release->request,
	                               sizeof(request->release->request));

	if (wait)
		wait_free(wait);
	call_succeed(call);
	return 0;
}

void presence_end(struct connection *connection)
{
	struct wait *wait;

	/* Names go first, so that a lock's next holder does not find one that is about to. */
	while (connection->ephemeral_names) {
		log_info("deleted %s, which was ephemeral, with pid %d (uid %u)",
		         text_quote(connection->ephemeral_names->chars).chars, connection->peer.pid,
		         connection->peer.uid);
		record_erase(&connection->server->recovery, connection->ephemeral_names);
		names_remove(&connection->server->names, connection->ephemeral_names);
	}
	while ((wait = table_first(&connection->waits)))
		wait_free(wait);
}

int request_leave(const struct call *call, const Tcopy__Request *request UNUSED,
                  struct error *error UNUSED)
{
	presence_end(call->connection);
	call_succeed(call);
	return 0;
}
