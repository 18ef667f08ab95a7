/* Asking the daemon for a place in a channel, and mapping what comes with that. */
#pragma once

#include "client/channel/member.h"

/* The descriptors that are left for the kind of member to use. */
struct joined {
	int ring;
	int own; /* a reader's cursor, or the writer's mailbox */
};

/* @settings is NULL for a reader. Whatever the result, what @joined has is the caller's to close.
 */
int join(struct member *member, tcopy_client *client, const char *name,
         Tcopy__ChannelSettings *settings, struct joined *joined, struct error *error);

/* Waits until there is a channel to read. Running out of time is ERROR_TIMEOUT. */
int join_await_channel(tcopy_client *client, const char *name, struct error *error);
