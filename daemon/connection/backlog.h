/*
 * What a client has not read. A descriptor in a socket counts against the daemon's own limit, on
 * all its sockets, until the client reads it or closes its end: even after the daemon has closed
 * its own.
 */
#pragma once

#include <event2/event.h>

#include "daemon/store/account.h"
#include "proto/frame.h"

struct backlog {
	struct account *account;
	int socket;
	size_t n_queued_bytes; /* in the daemon */
	size_t n_queued_fds;
	size_t n_sent_fds;      /* at most so many are unread */
	struct event *orphaned; /* once the connection has closed */
	struct backlog *prev, *next;
};

/* It borrows @socket until backlog_close(). */
int backlog_new(struct account *account, int socket, struct backlog **backlogp,
                struct error *error);
/* Takes the socket. Both stay, and count as a connection, for as long as a descriptor is unread. */
void backlog_close(struct backlog *backlog, struct event_base *base);
/* Frees the orphaned ones. */
void backlogs_drop(struct account *account);

/* Call it after each change to @writer. */
void backlog_update(struct backlog *backlog, const struct frame_writer *writer);

/* Whether the client must read before its next request is taken. */
bool backlog_is_full(struct backlog *backlog);
/* Refuses another descriptor if the user's clients, together, have too many unread. */
int backlog_check_user(struct backlog *backlog, struct error *error);
