/* The listening socket, and the lock beside it that keeps a second daemon away. */
#pragma once

#include <event2/event.h>

#include "proto/address.h"

struct listener;

/* @on_accept takes each new descriptor. Call this before any thread starts: it sets the umask. */
int listener_new(struct event_base *base, const struct address *address, mode_t mode,
                 void (*on_accept)(void *context, int fd), void *context,
                 struct listener **listenerp, struct error *error);
/* Removes the socket and its lock. */
void listener_free(struct listener *listener);
