/* Accepts connections. */
#pragma once

#include <event2/event.h>

#include "src/base/error.h"

/* Takes @fd. With a @refusal, the client is to be told that and sent away. */
typedef void accept_function(void *context, int fd, const struct error *refusal);

struct listener;

/* It borrows @socket. */
int listener_new(struct event_base *base, int socket, accept_function *on_accept, void *context,
                 struct listener **listenerp, struct error *error);
void listener_free(struct listener *listener);
