/* The daemon as a whole: one event thread that owns everything here and never blocks. */
#pragma once

#include "daemon/registry/names.h"
#include "daemon/registry/tokens.h"
#include "daemon/server/devices.h"

struct server {
	struct event_base *base;
	struct event *stop_signals[2];
	struct listener *listener;
	struct connection *connections;
	struct devices devices;
	struct accounts accounts;
	struct names names;
	struct table watches, locks; /* queues, by name */
	struct tokens tokens;
	struct census census;
};

int server_new(const struct options *options, struct server **serverp, struct error *error);
/* Serves until SIGTERM or SIGINT, or fails when a GPU is lost. */
int server_run(struct server *server, struct error *error);
/* Waits for the copies that are running. */
void server_free(struct server *server);
