/*
 * A session joins a channel, as its writer or as a reader. The member's descriptors are with the
 * keeper, and its record is written, before anybody learns of it. The far end of its line stays
 * here until the end, so if the daemon dies on the way, the member is seen to have gone.
 */
#pragma once

#include "daemon/store/creation.h"
#include "daemon/store/session.h"

/* The caller sets the first part, zeroes the rest, and keeps it until done is called. */
struct joining {
	struct session *session;
	struct devices *devices;
	struct served_device *served; /* NULL for a reader, which needs nothing below but done */
	struct ring_settings settings;
	struct ownership ownership;
	/* Called now or later, with NULL for a success. The far end is then the caller's. */
	void (*done)(struct joining *joining, struct error *failure);

	struct member *member;
	int far_end;
	struct creation creation;
	struct creation_item item;
	struct waiter kept;
};

/* If it fails, done is not called. */
int joining_start(struct joining *joining, const char *name, struct error *error);
