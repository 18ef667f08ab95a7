/*
 * A publish. It takes effect only once the journal has the bundle's memory, so it may have to wait.
 */
#pragma once

#include "daemon/store/session.h"

/* The caller sets the first part, and keeps the struct and its text until done is called. */
struct publishing {
	struct session *session;
	const char *name, *source;
	const uint64_t *if_version; /* NULL for any, and 0 for "absent" */
	bool is_ephemeral;
	/* Called now or later, with NULL for a success. */
	void (*done)(struct publishing *publishing, uint64_t version, const struct error *failure);

	struct bundle *bundle;
	bool is_update;
	struct record *record;
	struct waiter waiter;
};

/* @grant is on a sealed bundle. If this fails, done is not called. */
int publishing_start(struct publishing *publishing, const struct grant *grant, struct error *error);
