/* The daemon as a whole: one event thread that owns everything here and never blocks. */
#pragma once

#include "daemon/requests/call.h"
#include "daemon/service/endpoint.h"
#include "daemon/service/state.h"
#include "daemon/service/stop.h"

struct server {
	struct daemon daemon;
	struct event_base *base;
	struct event *stop_signals[2];
	struct endpoint endpoint;
	struct state state;
	struct stopper stopper;
	struct listener *listener;
};

/* Takes what it can use from @inheritance. */
int server_new(const struct options *options, struct inheritance *inheritance,
               struct server **serverp, struct error *error);
/* Serves until SIGTERM or SIGINT, or fails when a GPU is lost. */
int server_run(struct server *server, struct error *error);
/*
 * Waits for the copies that are running. The keeper goes on holding the names. Returns false if a
 * thread is stuck in the driver, whose handlers at exit might then hang too.
 */
bool server_free(struct server *server);
