/*
 * One client: its socket, and its session in the store. What its frames mean is the dispatch
 * callback's business. It is freed when its session is unused.
 */
#pragma once

#include "daemon/connection/backlog.h"
#include "daemon/connection/busy_poll.h"
#include "daemon/connection/exit_watch.h"
#include "daemon/copy/copy_queue.h"
#include "proto/frame.h"
#include "proto/wire.h"

struct connection;

/* What all connections share. */
struct connections {
	struct event_base *base;
	struct store *store;
	struct devices *devices;
	struct busy_poll busy_poll;
	/* Fails only if the conversation cannot go on. The frame's descriptor is arrived_fd. */
	int (*dispatch)(struct connection *connection, const struct frame *frame,
	                struct error *error);
};

enum origin {
	ORIGIN_ACCEPTED,
	ORIGIN_CLONED, /* for a forked child: the socket itself is the parent's work */
	ORIGIN_CLAIMED,
};

struct connection {
	struct session session;
	struct connections *all;
	struct copy_queue copies;
	enum origin origin;
	unsigned version;      /* of the protocol; 0 until its Hello */
	uint64_t first_handle; /* none of its handles, or of its parent's, is lower */
	struct exit_watch exit_watch;

	int fd; /* -1 once closed */
	struct frame_reader reader;
	struct frame_writer writer;
	struct backlog *backlog;
	struct frame frame; /* the last that was taken */
	int arrived_fd;     /* with it; its handler may take that */
	bool repeats;       /* it is dispatched again */
	bool is_paused;
	bool is_deaf;     /* it has stopped reading, but what it sent before still counts */
	bool needs_input; /* the reader holds no whole frame */
	int look_us;      /* until it is seen whether the client has read its descriptors */
	bool serving;
	bool send_failed;
	struct event *readable, *writable, *resume;
};

/* Takes @fd, even if it fails. */
int connection_new(struct connections *all, int fd, struct error *error);
/* Tells a client that has no connection why, and closes @fd. */
void connection_refuse(int fd, const struct error *cause);
/*
 * As connection_new(), for a forked child, which is its parent's user. It starts with no handles.
 */
int connection_new_child(const struct connection *parent, int fd, struct connection **childp,
                         struct error *error);
/* Closes it without waiting for its process to die. */
void connection_drop(struct connection *connection);
void connections_drop_all(struct connections *all);

/* Queues a reply, and takes @fd. If it is closed or cannot queue, the reply is dropped. */
void connection_send(struct connection *connection, const Tcopy__Reply *reply, int fd);

/* Between these it takes no request, and its session is held. Resuming may free it. */
void connection_pause(struct connection *connection);
void connection_resume(struct connection *connection, bool repeats_request);
