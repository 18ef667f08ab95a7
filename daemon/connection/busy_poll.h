/*
 * Keeps the event loop from sleeping for a moment after a reply, in case the next request is
 * near.
 */
#pragma once

#include <event2/event.h>

#include "src/base/error.h"
#include "src/base/spin.h"

struct busy_poll {
	struct event *tick;
	struct spin spin;
	int64_t end_ns; /* 0 while there is none */
	bool has_looked;
};

/* It needs busy_poll_deinit() even if this fails. */
int busy_poll_init(struct busy_poll *busy_poll, struct event_base *base, struct error *error);
void busy_poll_deinit(struct busy_poll *busy_poll);

void busy_poll_start(struct busy_poll *busy_poll);
/* When a request has come. */
void busy_poll_stop(struct busy_poll *busy_poll);
