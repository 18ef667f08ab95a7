/*
 * A publish. It takes effect only once the journal has the bundle's memory, and if the old version
 * or the new is persistent, once the disk has the change for good. So it may have to wait.
 */
#pragma once

#include "daemon/store/session.h"

/* The caller sets the first part, zeroes the rest, and keeps it and its text until done is called.
 */
struct publishing {
	struct session *session;
	const char *name, *source;
	const uint64_t *if_version; /* NULL for any, and 0 for "absent" */
	bool is_ephemeral;
	struct policy policy; /* an update takes the name's */
	/* Called now or later, with NULL for a success. */
	void (*done)(struct publishing *publishing, uint64_t version, const struct error *failure);

	struct bundle *bundle;
	bool is_update;
	struct record *record;
	struct version *version;
	struct waiter step;
	bool has_turn;
	struct disk_part *disk; /* NULL unless it needs the disk */
};

/* The checks that need no bundle. */
int publishing_check(const struct publishing *publishing, struct error *error);
/* @grant is on a sealed bundle. If this fails, done is not called. */
int publishing_start(struct publishing *publishing, const struct grant *grant, struct error *error);
