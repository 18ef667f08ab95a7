/*
 * All reading, writing and closing happens in serve(), straight from the event loop, so no handler
 * ever finds its connection gone. A client is read only while it reads too, and only for a turn.
 */
#include "daemon/connection/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/work/id.h"
#include "daemon/requests/requests.h"
#include "daemon/connection/peer.h"
#include "daemon/service/server.h"
#include "src/base/log.h"

#define TURN_NS 200000
/* Past this many, the client's next request waits. */
#define MAX_CALLS 1024
/* Nothing tells when a client has read its descriptors, so the daemon looks, ever less often. */
#define FIRST_LOOK_US 1000
#define LAST_LOOK_US 128000

static void free_event(struct event **event)
{
	if (*event)
		event_free(*event);
	*event = NULL;
}

static void free_if_unused(struct connection *connection)
{
	if (connection_is_open(connection) || connection->n_calls > 0 || connection->died ||
	    connection->sender.tokens)
		return;

	DL_DELETE(connection->server->connections, connection);
	if (connection->death_fd >= 0)
		close(connection->death_fd);
	free(connection->peer.groups);
	free(connection);
}

static void stop_watching(struct connection *connection, bool dead)
{
	int fd = connection->died ? event_get_fd(connection->died) : -1;

	free_event(&connection->died);
	if (fd >= 0)
		close(fd);
	leaseholder_clear(&connection->leaseholder, dead);
	sender_note_exit(&connection->sender, dead ? 0 : TOKEN_DEFAULT_TTL_MS);
}

static bool needs_watching(const struct connection *connection)
{
	return table_count(&connection->leaseholder.leases) > 0 ||
	       connection->sender.n_awaiting_exit > 0;
}

static void on_died(evutil_socket_t fd UNUSED, short events UNUSED, void *connection)
{
	stop_watching(connection, true);
	free_if_unused(connection);
}

static void watch_for_death(struct connection *connection)
{
	int fd = connection->origin == ORIGIN_ACCEPTED
	                 ? peer_watch_death(connection->fd, connection->peer.pid)
	                 : connection->death_fd;

	connection->death_fd = -EBADF;
	if (fd >= 0) {
		connection->died = event_new(connection->server->base, fd, EV_READ, on_died,
		                             connection);
		if (!connection->died)
			close(fd);
	}
	if (!connection->died || event_add(connection->died, NULL) < 0)
		stop_watching(connection, fd == -ESRCH);
}

/* With input unread, the peer would see a reset in place of the last reply. */
static void hang_up(int fd)
{
	char unread[4096];

	shutdown(fd, SHUT_RDWR);
	while (recv(fd, unread, sizeof(unread), MSG_DONTWAIT) > 0)
		;
}

static void close_socket(struct connection *connection)
{
	free_event(&connection->readable);
	free_event(&connection->writable);
	free_event(&connection->resume);
	frame_reader_deinit(&connection->reader);
	frame_writer_deinit(&connection->writer);

	hang_up(connection->fd);
	if (connection->backlog)
		backlog_close(connection->backlog, connection->server->base);
	else
		close(connection->fd);
	connection->fd = -1;
	connection->server->n_open_connections--;
}

static void connection_close(struct connection *connection)
{
	size_t n_handles = table_count(&connection->handles.table);

	/* A forked child seldom says goodbye. */
	log_write(n_handles && connection->origin == ORIGIN_ACCEPTED ? LOG_LEVEL_INFO
	                                                             : LOG_LEVEL_DEBUG,
	          "pid %d (uid %u) is gone; releasing its %zu handles", connection->peer.pid,
	          connection->peer.uid, n_handles);

	/* Suspicion comes first, so that no range it may still write to is offered again. */
	leaseholder_suspect(&connection->leaseholder);
	adoptions_orphan(connection);
	presence_end(connection);
	reservations_end(connection, connection->n_reservations);
	handles_deinit(&connection->handles);
	if (needs_watching(connection))
		watch_for_death(connection);
	close_socket(connection);
}

static bool may_take_request(const struct connection *connection)
{
	return connection->n_calls < MAX_CALLS && !backlog_is_full(connection->backlog);
}

static int take_requests(struct connection *connection, bool readable, struct error *error)
{
	int64_t start_ns = now_ns();

	if (readable && connection->needs_input) {
		if (frame_reader_fill(&connection->reader, connection->fd, error) < 0)
			return -1;
		connection->needs_input = false;
	}

	while (may_take_request(connection)) {
		struct frame frame;
		int r = frame_reader_next(&connection->reader, &frame, error);

		connection->needs_input = r == 0;
		if (r <= 0)
			return r;
		connection->look_us = 0;
		busy_poll_stop(&connection->server->busy_poll);
		if (requests_dispatch(connection, &frame, error) < 0)
			return -1;
		if (now_ns() - start_ns > TURN_NS)
			break;
	}
	return 0;
}

static int set_interest(struct event *event, bool wanted, const struct timeval *timeout)
{
	if (wanted == (event_pending(event, EV_READ | EV_WRITE | EV_TIMEOUT, NULL) != 0))
		return 0;
	return wanted ? event_add(event, timeout) : event_del(event);
}

static int update_interests(struct connection *connection, struct error *error)
{
	bool wants_turn = !connection->needs_input && connection->n_calls < MAX_CALLS;
	bool is_full = wants_turn && backlog_is_full(connection->backlog);
	bool has_output = connection->writer.n_bytes > 0;

	/* A timer of no length fires after the loop has looked at everyone else. */
	connection->look_us =
		is_full ? MIN(MAX(2 * connection->look_us, FIRST_LOOK_US), LAST_LOOK_US) : 0;
	if (connection->send_failed ||
	    set_interest(connection->readable, connection->needs_input, NULL) < 0 ||
	    set_interest(connection->writable, has_output, NULL) < 0 ||
	    set_interest(connection->resume, wants_turn && !(is_full && has_output),
	                 &(struct timeval){ .tv_usec = connection->look_us }) < 0)
		return error_no_memory(error);
	return 0;
}

static void tell(int fd, const struct error *cause)
{
	Tcopy__Error message = wire_from_error(cause);
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	struct frame_writer writer = { 0 };
	struct error ignored;

	WIRE_SET_REPLY(&reply, ERROR, error, &message);
	if (frame_writer_add(&writer, &reply.base, FRAME_NO_FD, &ignored) == 0)
		frame_writer_flush(&writer, fd, &ignored);
	frame_writer_deinit(&writer);
}

/* Tells a client why it is being sent away, if it is still there to listen. */
static void complain(struct connection *connection, const struct error *cause)
{
	struct error ignored;

	if (cause->code != ERROR_DISCONNECTED)
		log_warning("closing the connection of pid %d (uid %u): %s", connection->peer.pid,
		            connection->peer.uid, cause->message);
	frame_writer_flush(&connection->writer, connection->fd, &ignored);
	if (cause->code != ERROR_DISCONNECTED && connection->writer.n_bytes == 0)
		tell(connection->fd, cause);
}

static int send_replies(struct connection *connection, struct error *error)
{
	/* The host's copies may need the core. */
	if (connection->writer.n_bytes > 0 &&
	    worker_is_idle(connection->server->devices.list[0].worker))
		busy_poll_start(&connection->server->busy_poll);
	if (frame_writer_flush(&connection->writer, connection->fd, error) < 0) {
		if (error->code != ERROR_DISCONNECTED)
			return -1;
		connection->is_deaf = true;
		frame_writer_deinit(&connection->writer);
	}
	backlog_update(connection->backlog, &connection->writer);
	return 0;
}

static void serve(evutil_socket_t fd UNUSED, short events, void *argument)
{
	struct connection *connection = argument;
	struct error error;

	connection->serving = true;
	if (take_requests(connection, events & EV_READ, &error) == 0 &&
	    send_replies(connection, &error) == 0 && update_interests(connection, &error) == 0) {
		connection->serving = false;
		return;
	}

	complain(connection, &error);
	connection_close(connection);
	free_if_unused(connection);
}

static void serve_soon(struct connection *connection)
{
	if (!connection->serving)
		event_active(connection->writable, EV_WRITE, 0);
}

static void recall(struct leaseholder *holder, uint64_t segment_id)
{
	Tcopy__Reply reply = TCOPY__REPLY__INIT;
	Tcopy__Recall message = TCOPY__RECALL__INIT;

	message.segment = segment_id;
	WIRE_SET_REPLY(&reply, RECALL, recall, &message);
	connection_send(CONTAINER_OF(holder, struct connection, leaseholder), &reply, FRAME_NO_FD);
}

static void on_delivered(struct sender *sender)
{
	struct connection *connection = CONTAINER_OF(sender, struct connection, sender);

	if (connection->died && !needs_watching(connection))
		stop_watching(connection, false);
	free_if_unused(connection);
}

static int connection_start(struct connection *connection, const struct connection *parent,
                            struct error *error)
{
	struct event_base *base = connection->server->base;
	int fd = connection->fd;

	if ((parent ? peer_copy_credentials(&parent->peer, &connection->peer, error)
	            : peer_get_credentials(fd, &connection->peer, error)) < 0 ||
	    accounts_get(&connection->server->accounts, connection->peer.uid, &connection->account,
	                 error) < 0 ||
	    backlog_new(connection->account, fd, &connection->backlog, error) < 0)
		return -1;

	connection->handles.account = connection->account;
	connection->readable = event_new(base, fd, EV_READ | EV_PERSIST, serve, connection);
	connection->writable = event_new(base, fd, EV_WRITE | EV_PERSIST, serve, connection);
	connection->resume = evtimer_new(base, serve, connection);
	if (!connection->readable || !connection->writable || !connection->resume)
		return error_no_memory(error);
	return update_interests(connection, error);
}

void connection_refuse(int fd, const struct error *cause)
{
	tell(fd, cause);
	hang_up(fd);
	close(fd);
}

static struct connection *connection_open(struct server *server, int fd,
                                          const struct connection *parent, struct error *error)
{
	struct connection *connection = calloc(1, sizeof(*connection));

	if (!connection) {
		error_no_memory(error);
		connection_refuse(fd, error);
		return NULL;
	}

	connection->server = server;
	connection->id = id_next();
	connection->fd = fd;
	connection->death_fd = -EBADF;
	connection->needs_input = true;
	connection->reader.takes_fds = true;
	connection->leaseholder.recall = recall;
	connection->sender.on_delivered = on_delivered;
	DL_APPEND(server->connections, connection);
	server->n_open_connections++;
	if (connection_start(connection, parent, error) < 0) {
		tell(fd, error);
		connection_drop(connection);
		return NULL;
	}
	log_debug("pid %d (uid %u) %s", connection->peer.pid, connection->peer.uid,
	          parent ? "forked" : "connected");
	return connection;
}

int connection_new(struct server *server, int fd, struct error *error)
{
	return connection_open(server, fd, NULL, error) ? 0 : -1;
}

int connection_new_child(const struct connection *parent, int fd, struct connection **childp,
                         struct error *error)
{
	struct connection *child = connection_open(parent->server, fd, parent, error);

	if (!child)
		return -1;

	child->origin = ORIGIN_CLONED;
	child->greeted = true;
	memcpy(child->command, parent->command, sizeof(child->command));
	*childp = child;
	return 0;
}

void connection_drop(struct connection *connection)
{
	if (connection_is_open(connection))
		connection_close(connection);
	stop_watching(connection, false);
	free_if_unused(connection);
}

bool connection_is_open(const struct connection *connection)
{
	return connection->fd >= 0;
}

bool connection_is_gone(const struct connection *connection)
{
	return !connection_is_open(connection) && !connection->died;
}

void connection_send(struct connection *connection, const Tcopy__Reply *reply, int fd)
{
	struct error error;

	if (connection_is_open(connection) && !connection->is_deaf) {
		if (frame_writer_add(&connection->writer, &reply->base, fd, &error) < 0)
			connection->send_failed = true;
		backlog_update(connection->backlog, &connection->writer);
	} else if (fd >= 0) {
		close(fd);
	}
	/*
	 * Even with nothing to send: its next request may have been waiting for this call to
	 * end.
	 */
	if (connection_is_open(connection))
		serve_soon(connection);
}

void connection_hold(struct connection *connection)
{
	connection->n_calls++;
}

void connection_release(struct connection *connection)
{
	connection->n_calls--;
	free_if_unused(connection);
}
