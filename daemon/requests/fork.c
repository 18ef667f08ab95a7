/* Clone and claim: a forked child's connection. */
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/requests/requests.h"
#include "daemon/connection/peer.h"
#include "src/base/log.h"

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

static int clone_connection(struct connection *parent, struct error *error)
{
	int fd = parent->arrived_fd;
	struct connection *child;

	if (check_socket(fd, error) < 0)
		return -1;
	parent->arrived_fd = FRAME_NO_FD;
	if (connection_new_child(parent, fd, &child, error) < 0)
		return -1;

	if (handles_clone(&child->handles, &parent->handles, error) < 0 ||
	    leaseholder_clone(&child->leaseholder, &parent->leaseholder, error) < 0) {
		connection_drop(child);
		return -1;
	}
	return 0;
}

/* A one-way request cannot fail without ending its connection, and the parent has done no wrong. */
static int conclude(const struct call *call, int r, const char *what, const struct error *error)
{
	if (r < 0 && call->id == 0)
		log_warning("cannot %s of pid %d (uid %u): %s", what, call->connection->peer.pid,
		            call->connection->peer.uid, error->message);
	else if (r < 0)
		return r;
	call_succeed(call);
	return 0;
}

int request_clone(const struct call *call, const Tcopy__Request *request UNUSED,
                  struct error *error)
{
	int r = clone_connection(call->connection, error);

	/* The child has the parent's mappings all the same, and nobody will know for how long. */
	if (r < 0)
		leaseholder_retire(&call->connection->leaseholder);
	return conclude(call, r, "connect the forked child", error);
}

static int claim(struct connection *connection, struct error *error)
{
	int fd = connection->arrived_fd;

	if (connection->origin != ORIGIN_CLONED)
		return error_set(error, ERROR_CONFLICT, "the connection is no unclaimed clone");
	if (check_socket(fd, error) < 0)
		return -1;

	connection->origin = ORIGIN_CLAIMED;
	connection->peer.pid = peer_get_pid(fd);
	connection->death_fd = peer_watch_death(fd, connection->peer.pid);
	return 0;
}

int request_claim(const struct call *call, const Tcopy__Request *request UNUSED,
                  struct error *error)
{
	return conclude(call, claim(call->connection, error), "recognise the forked child", error);
}
