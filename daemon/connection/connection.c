/*
 * All reading, writing and closing happens in serve(), straight from the event loop, so no handler
 * ever finds its connection gone. A client is read only while it reads too, and only for a turn.
 */
#include "daemon/connection/connection.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/connection/peer.h"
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

static bool is_open(const struct connection *connection)
{
	return connection->fd >= 0;
}

static void review(struct session *session)
{
	struct connection *connection = CONTAINER_OF(session, struct connection, session);

	if (session->state == SESSION_CLOSED && !session_awaits_exit(session)) {
		session_hold(session);
		exit_watch_stop(&connection->exit_watch, false);
		session->n_holds--;
	}
	if (session_is_unused(session)) {
		session_deinit(session);
		free(connection);
	}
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
		backlog_close(connection->backlog, connection->all->base);
	else
		close(connection->fd);
	connection->fd = -1;
}

/* The caller holds the session. */
static void connection_close(struct connection *connection)
{
	struct session *session = &connection->session;
	size_t n_handles = table_count(&session->handles.table);

	/* A forked child seldom says goodbye. */
	log_write(n_handles && connection->origin == ORIGIN_ACCEPTED ? LOG_LEVEL_INFO
	                                                             : LOG_LEVEL_DEBUG,
	          "pid %d (uid %u) is gone; releasing its %zu handles", session->peer.pid,
	          session->peer.uid, n_handles);

	connection->copies.is_abandoned = true;
	copy_queue_end_reservations(&connection->copies, UINT64_MAX);
	session_close(session);
	if (session->state == SESSION_CLOSED) {
		if (connection->origin == ORIGIN_ACCEPTED)
			connection->exit_watch.death_fd = peer_watch_death(connection->fd,
			                                                   session->peer.pid);
		exit_watch_start(&connection->exit_watch, connection->all->base);
	}
	close_socket(connection);
}

static bool has_room_for_call(const struct connection *connection)
{
	return !connection->is_paused && connection->session.n_holds < MAX_CALLS;
}

static int dispatch(struct connection *connection, struct error *error)
{
	int r;

	connection->look_us = 0;
	busy_poll_stop(&connection->all->busy_poll);
	connection->arrived_fd = connection->frame.fd;
	connection->frame.fd = FRAME_NO_FD;
	r = connection->all->dispatch(connection, &connection->frame, error);
	connection->repeats = false;
	if (connection->arrived_fd >= 0)
		close(connection->arrived_fd);
	return r;
}

static int take_requests(struct connection *connection, bool readable, struct error *error)
{
	int64_t start_ns = now_ns();

	if (readable && connection->needs_input) {
		if (frame_reader_fill(&connection->reader, connection->fd, error) < 0)
			return -1;
		connection->needs_input = false;
	}

	while (has_room_for_call(connection) && !backlog_is_full(connection->backlog)) {
		int r = connection->repeats
		                ? 1
		                : frame_reader_next(&connection->reader, &connection->frame, error);

		connection->needs_input = r == 0;
		if (r <= 0)
			return r;
		if (dispatch(connection, error) < 0)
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
	bool wants_turn = !connection->needs_input && has_room_for_call(connection);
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
		log_warning("closing the connection of pid %d (uid %u): %s",
		            connection->session.peer.pid, connection->session.peer.uid,
		            cause->message);
	frame_writer_flush(&connection->writer, connection->fd, &ignored);
	if (cause->code != ERROR_DISCONNECTED && connection->writer.n_bytes == 0)
		tell(connection->fd, cause);
}

static int send_replies(struct connection *connection, struct error *error)
{
	/* The host's copies may need the core. */
	if (connection->writer.n_bytes > 0 &&
	    worker_is_idle(connection->all->devices->list[0].worker))
		busy_poll_start(&connection->all->busy_poll);
	if (frame_writer_flush(&connection->writer, connection->fd, error) < 0) {
		if (error->code != ERROR_DISCONNECTED)
			return -1;
		connection->is_deaf = connection->copies.is_abandoned = true;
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
	session_hold(&connection->session);
	connection_close(connection);
	session_release(&connection->session);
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
	connection_send(CONTAINER_OF(holder, struct connection, session.leaseholder), &reply,
	                FRAME_NO_FD);
}

static int connection_start(struct connection *connection, struct error *error)
{
	struct event_base *base = connection->all->base;
	int fd = connection->fd;

	if (backlog_new(connection->session.account, fd, &connection->backlog, error) < 0)
		return -1;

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

static int start_session(struct connection *connection, const struct connection *parent,
                         struct error *error)
{
	struct session *session = &connection->session;

	session->review = review;
	session->leaseholder.recall = recall;
	if ((parent ? peer_copy_credentials(&parent->session.peer, &session->peer, error)
	            : peer_get_credentials(connection->fd, &session->peer, error)) < 0 ||
	    session_init(session, connection->all->store, error) < 0) {
		session_deinit(session);
		return -1;
	}
	return 0;
}

static struct connection *connection_open(struct connections *all, int fd,
                                          const struct connection *parent, struct error *error)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (connection)
		*connection = (struct connection){
			.all = all,
			.copies = { .session = &connection->session, .devices = all->devices },
			.fd = fd,
			.reader.takes_fds = true,
			.needs_input = true,
		};
	if ((connection ? start_session(connection, parent, error) : error_no_memory(error)) < 0) {
		free(connection);
		connection_refuse(fd, error);
		return NULL;
	}

	connection->first_handle = parent ? parent->first_handle : connection->session.id;
	exit_watch_init(&connection->exit_watch, &connection->session);
	if (connection_start(connection, error) < 0) {
		tell(fd, error);
		connection_drop(connection);
		return NULL;
	}
	log_debug("pid %d (uid %u) %s", connection->session.peer.pid, connection->session.peer.uid,
	          parent ? "forked" : "connected");
	return connection;
}

int connection_new(struct connections *all, int fd, struct error *error)
{
	return connection_open(all, fd, NULL, error) ? 0 : -1;
}

int connection_new_child(const struct connection *parent, int fd, struct connection **childp,
                         struct error *error)
{
	struct connection *child = connection_open(parent->all, fd, parent, error);

	if (!child)
		return -1;

	child->origin = ORIGIN_CLONED;
	child->version = parent->version;
	memcpy(child->session.command, parent->session.command, COMMAND_SIZE);
	*childp = child;
	return 0;
}

void connection_drop(struct connection *connection)
{
	session_hold(&connection->session);
	if (is_open(connection))
		connection_close(connection);
	exit_watch_stop(&connection->exit_watch, false);
	session_release(&connection->session);
}

void connections_drop_all(struct connections *all)
{
	struct table_cursor cursor;
	struct session *session;

	table_cursor_init(&cursor, &all->store->sessions);
	while ((session = table_cursor_take(&cursor)))
		connection_drop(CONTAINER_OF(session, struct connection, session));
	table_cursor_deinit(&cursor);
}

void connection_send(struct connection *connection, const Tcopy__Reply *reply, int fd)
{
	struct error error;

	if (is_open(connection) && !connection->is_deaf) {
		if (frame_writer_add(&connection->writer, &reply->base, fd, &error) < 0)
			connection->send_failed = true;
		backlog_update(connection->backlog, &connection->writer);
	} else if (fd >= 0) {
		close(fd);
	}
	/*
	 * Even with nothing to send: its next request may have been waiting for this call to end.
	 */
	if (is_open(connection))
		serve_soon(connection);
}

void connection_pause(struct connection *connection)
{
	connection->is_paused = true;
	session_hold(&connection->session);
}

void connection_resume(struct connection *connection, bool repeats_request)
{
	connection->is_paused = false;
	connection->repeats = repeats_request;
	if (is_open(connection))
		serve_soon(connection);
	session_release(&connection->session);
}
