/*
 * One client. A connection is open, or closed and kept only until its running calls have finished,
 * its tokens hold nothing and, if it left segments mapped or tokens that outlast it, its process
 * is dead.
 */
#pragma once

#include <event2/event.h>

#include "daemon/memory/lease.h"
#include "daemon/store/tokens.h"
#include "daemon/connection/backlog.h"
#include "src/copy/order.h"
#include "proto/frame.h"
#include "proto/wire.h"

#define COMMAND_SIZE 65

enum origin {
	ORIGIN_ACCEPTED,
	ORIGIN_CLONED, /* for a forked child: the socket itself is the parent's work */
	ORIGIN_CLAIMED,
};

struct connection {
	struct server *server;
	uint64_t id; /* rises along the server's list */
	struct credentials peer;
	char command[COMMAND_SIZE]; /* as the client says: any UTF-8 */
	enum origin origin;
	int death_fd; /* of a clone, what peer_watch_death() gave */
	struct account *account;
	bool greeted;
	struct handles handles;
	struct leaseholder leaseholder;
	struct sender sender;
	struct order order;
	uint64_t n_reservations;
	struct buffer *buffers; /* that are kept while there are any */
	struct table waits;     /* its watches and locks */
	struct name *ephemeral_names;
	struct adoption *adoptions; /* of memory that it has lent */
	unsigned n_calls;           /* that are running on a worker, or waiting */

	int fd; /* -1 once closed */
	struct frame_reader reader;
	struct frame_writer writer;
	struct backlog *backlog;
	int arrived_fd;   /* with the request in hand, whose handler may take it */
	bool is_deaf;     /* it has stopped reading, but what it sent before still counts */
	bool needs_input; /* the reader holds no whole frame */
	int look_us;      /* until it is seen whether the client has read its descriptors */
	bool serving;
	bool send_failed;
	struct event *readable, *writable, *resume, *died;
	struct connection *prev, *next;
};

/* Takes @fd, even if it fails. The server's list owns the connection. */
int connection_new(struct server *server, int fd, struct error *error);
/* Tells a client that has no connection why, and closes @fd. */
void connection_refuse(int fd, const struct error *cause);
/*
 * As connection_new(), for a forked child, which is its parent's user. It starts with no
 * handles.
 */
int connection_new_child(const struct connection *parent, int fd, struct connection **childp,
                         struct error *error);
/* Closes it without waiting for its process to die, as the daemon does when it leaves. */
void connection_drop(struct connection *connection);

bool connection_is_open(const struct connection *connection);
/* Closed, and its process is not known to live. */
bool connection_is_gone(const struct connection *connection);

/* Queues a reply, and takes @fd. If it is closed or cannot queue, the reply is dropped. */
void connection_send(struct connection *connection, const Tcopy__Reply *reply, int fd);

/* A call that outlives its handler holds the connection. Releasing may free it. */
void connection_hold(struct connection *connection);
void connection_release(struct connection *connection);
