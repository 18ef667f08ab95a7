/* Finds out when the process of a closed connection has died, or has lost its mappings by exec. */
#pragma once

#include <event2/event.h>

#include "daemon/store/session.h"

struct exit_watch {
	struct session *session;
	int death_fd;   /* what peer_watch_death() gave */
	int witness_fd; /* -1 for none */
	struct event *died, *look;
	int look_us;
};

void exit_watch_init(struct exit_watch *watch, struct session *session);
void exit_watch_deinit(struct exit_watch *watch);

/* Borrows the descriptor of a Witness request. */
int exit_watch_set_witness(struct exit_watch *watch, int fd, struct error *error);

/* Set death_fd first. Both may end the session, which the caller holds. */
void exit_watch_start(struct exit_watch *watch, struct event_base *base);
void exit_watch_stop(struct exit_watch *watch, bool is_dead);
