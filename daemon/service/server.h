/* The daemon as a whole: one event thread that owns everything here and never blocks. */
#pragma once

#include "daemon/service/endpoint.h"
#include "daemon/persist/record.h"
#include "daemon/store/tokens.h"
#include "daemon/devices/devices.h"
#include "daemon/requests/counters.h"
#include "daemon/connection/busy_poll.h"

struct server {
	struct event_base *base;
	struct event *stop_signals[2];
	struct busy_poll busy_poll;
	struct endpoint endpoint;
	bool is_supervised;
	bool is_managed; /* by systemd, which would start another daemon after a Stop */
	int stop_pipe;   /* the reading end, once a client has asked to stop; else -1 */
	struct listener *listener;
	struct connection *connections;
	size_t n_open_connections;
	struct devices devices;
	struct accounts accounts;
	struct names names;
	struct recovery recovery;
	struct table watches, locks; /* queues, by name */
	struct tokens tokens;
	struct census census;
	struct metrics metrics;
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
