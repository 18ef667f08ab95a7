/*
 * What a client gives back to the daemon: handles, leases and tokens. Releases need no reply, so
 * they are queued, and go out ahead of the next request or with the janitor's next poll.
 */
#pragma once

#include "client/link/link.h"

/* These never block, and send nothing yet. */
void link_queue_park(struct link *link, uint64_t handle);
void link_queue_delete(struct link *link, uint64_t handle);
/* A lease from an earlier connection has ended, and must not cancel one of this connection. */
void link_queue_unmap(struct link *link, uint64_t segment, uint64_t first_handle);
/* The same for the opposite of a delete. It goes out ahead of all that are queued. */
int link_queue_take(struct link *link, Tcopy__Take *take, struct error *error);

/* A segment that the daemon wants back, or 0. */
uint64_t link_take_recall(struct link *link);

/* The rest need the link's lock. */

/* Turns the queued releases into requests, ready to be sent. */
void link_frame_releases(struct link *link);
/* Releases whatever the reply to an abandoned request brings, as nobody will use that. */
void link_give_back(struct link *link, const Tcopy__Reply *reply);
