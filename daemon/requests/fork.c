/* Clone, claim and witness: a forked child's connection. */
#include <stdlib.h>
#include <sys/socket.h>

#include "daemon/connection/peer.h"
#include "daemon/requests/handlers.h"
#include "daemon/store/session_chores.h"
#include "src/base/log.h"

struct clone_call {
	struct waiter waiter;
	struct call call;
	struct connection *child;
};

static bool has_option(int fd, int name, int wanted)
{
	socklen_t size = sizeof(int);
	int value;

	return getsockopt(fd, SOL_SOCKET, name, &value, &size) == 0 && value == wanted;
}

static int check_socket(int fd, struct error *error)
{
	if (fd == FRAME_LOST_FD)
		return error_set(error, ERROR_LIMIT, "the daemon has no descriptor free");
	if (!has_option(fd, SO_DOMAIN, AF_UNIX) || !has_option(fd, SO_TYPE, SOCK_STREAM))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "it came with no Unix stream socket");
	return 0;
}

/* Failing a one-way request would end its connection, so these failures are only logged. */
static void conclude(const struct call *call, const char *what, const struct error *failure)
{
	if (!failure)
		call_succeed(call);
	else if (call->id != 0)
		call_fail(call, failure);
	else
		log_warning("cannot %s of pid %d (uid %u): %s", what, call->session->peer.pid,
		            call->session->peer.uid, failure->message);
}

static void conclude_clone(const struct call *call, const struct error *failure)
{
	/* The child has the parent's mappings all the same, and nobody will know for how long. */
	if (failure)
		leaseholder_doubt(&call->session->leaseholder);
	conclude(call, "connect the forked child", failure);
}

static void on_cloned(struct waiter *waiter, const struct error *failure)
{
	struct clone_call *clone = CONTAINER_OF(waiter, struct clone_call, waiter);

	conclude_clone(&clone->call, failure);
	if (failure)
		connection_drop(clone->child);
	connection_resume(clone->child, false);
	connection_resume(clone->call.connection, false);
	free(clone);
}

static int start_clone(struct clone_call *clone, struct error *error)
{
	struct connection *parent = clone->call.connection;
	int fd = parent->arrived_fd;

	if (check_socket(fd, error) < 0)
		return -1;
	parent->arrived_fd = FRAME_NO_FD;
	if (connection_new_child(parent, fd, &clone->child, error) < 0)
		return -1;

	connection_pause(parent);
	connection_pause(clone->child);
	if (session_clone(&clone->child->session, &parent->session, &clone->waiter, error) < 0)
		on_cloned(&clone->waiter, error);
	return 0;
}

int request_clone(const struct call *call, const Tcopy__Request *request UNUSED,
                  struct error *error)
{
	struct clone_call *clone = malloc(sizeof(*clone));

	if (clone)
		*clone = (struct clone_call){ { .done = on_cloned }, *call, NULL };
	if ((clone ? start_clone(clone, error) : error_no_memory(error)) < 0) {
		free(clone);
		conclude_clone(call, error);
	}
	return 0;
}

static int claim(struct connection *connection, struct error *error)
{
	int fd = connection->arrived_fd;

	if (connection->origin != ORIGIN_CLONED)
		return error_set(error, ERROR_CONFLICT, "the connection is no unclaimed clone");
	if (check_socket(fd, error) < 0)
		return -1;

	connection->origin = ORIGIN_CLAIMED;
	connection->session.peer.pid = peer_get_pid(fd);
	connection->exit_watch.death_fd = peer_watch_death(fd, connection->session.peer.pid);
	return 0;
}

int request_claim(const struct call *call, const Tcopy__Request *request UNUSED,
                  struct error *error)
{
	conclude(call, "recognise the forked child",
	         claim(call->connection, error) < 0 ? error : NULL);
	return 0;
}

int request_witness(const struct call *call, const Tcopy__Request *request UNUSED,
                    struct error *error)
{
	struct connection *connection = call->connection;
	int r = exit_watch_set_witness(&connection->exit_watch, connection->arrived_fd, error);

	conclude(call, "watch the mappings", r < 0 ? error : NULL);
	return 0;
}
