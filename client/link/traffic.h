/*
 * Sending and receiving on a link. There is no reader thread: one of the threads that wait reads
 * for all, so a lone caller pays for no extra wake-up. The lock is never held while waiting.
 */
#pragma once

#include "client/link/link.h"
#include "src/base/patience.h"

/* What a daemon gets for each answer, however short the caller's time-out. */
#define LINK_ANSWER_MS 500

/* The words for a daemon that has had that. Always fails. */
int link_refuse_silence(const struct link *link, struct error *error);

/* Whether the daemon that gave out @handle is still there, and owes no answer to a caller that
 * left. */
bool link_is_calm(struct link *link, uint64_t handle);
int link_await_welcome(struct link *link, struct error *error);
/* Sends and receives what it can without blocking. Returns whether to poll again soon. */
bool link_poll(struct link *link);
/* Sends all that is queued, before the link is closed. */
void link_say_farewell(struct link *link);

/* The rest need the link's lock. */

/* Sends what the socket takes without blocking. */
void link_send_queued(struct link *link);
void link_send_all(struct link *link, int64_t deadline_ms);
/* What is not sent when the thread's patience ends stays queued. */
int link_send_patiently(struct link *link, struct error *error);
/* Waits until something may have changed. It fails once the thread's patience has run out. */
int link_wait_patiently(struct link *link, struct waiting *waiting, struct error *error);
