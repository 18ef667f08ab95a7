/*
 * One descriptor that is readable when its owner may have something to do: a bell has rung, a time
 * has come, or a link that it listens to has input. Only the bell is for other threads.
 */
#pragma once

#include "client/link/link.h"

struct readiness {
	int fd; /* an epoll set of the other two, and of the links' sockets */
	int bell_fd, timer_fd;
	int64_t due_ms; /* of the timer, or NO_DEADLINE */
};

/* It needs readiness_deinit() even if this fails. */
int readiness_init(struct readiness *readiness, struct error *error);
/* It only closes descriptors, so a forked child's call leaves the parent's alone. */
void readiness_deinit(struct readiness *readiness);

/* It is readable while @fd is. epoll_wait() tells that by @tag, which is 0 for its own. */
int readiness_add(struct readiness *readiness, int fd, uint32_t tag, struct error *error);
/* Closing @fd is not enough, if another process has it too. */
void readiness_remove(struct readiness *readiness, int fd);

/* It is readable from the one to the other. */
void readiness_ring(struct readiness *readiness);
void readiness_silence(struct readiness *readiness);

/* It is readable from then on, at the latest. */
void readiness_wake_by(struct readiness *readiness, int64_t due_ms);
/* The same, when the link next has input. */
void readiness_listen(struct readiness *readiness, struct link *link);
/* Stops listening to the links that have input. Returns whether the time has come, and forgets it.
 */
bool readiness_take(struct readiness *readiness);
