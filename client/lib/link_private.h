/* What link.c lends to link_fork.c. Each needs the link's lock. */
#pragma once

#include "client/lib/link.h"

void link_break(struct link *link, const struct error *cause);
void link_end_exchanges(struct link *link, int state);
void link_reset_streams(struct link *link);
/* Queues the deletes and unmaps as requests. */
void link_frame_releases(struct link *link);
void link_send_all(struct link *link, int64_t deadline_ms);
