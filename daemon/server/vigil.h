/*
 * Keeps the event loop from sleeping for a moment after a reply, in case the next request is
 * near.
 */
#pragma once

#include <event2/event.h>

#include "src/base/error.h"
#include "src/base/spin.h"

struct vigil {
	struct event *tick;
	struct spin spin;
	int64_t end_ns; /* 0 while there is none */
	bool has_looked;
};

/* It needs vigil_deinit() even if this fails. */
int vigil_init(struct vigil *vigil, struct event_base *base, struct error *error);
void vigil_deinit(struct vigil *vigil);

void vigil_start(struct vigil *vigil);
/* When a request has come. */
void vigil_stop(struct vigil *vigil);
