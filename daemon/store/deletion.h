/* Deleting a name. A persistent one goes once its file has, for good. */
#pragma once

#include "daemon/disk/name_file.h"
#include "daemon/store/session.h"

/* The caller sets the first part, zeroes the rest, and keeps it and its text until done is called.
 */
struct deletion {
	struct session *session;
	const char *name;
	/* Called now or later, with NULL for a success. */
	void (*done)(struct deletion *deletion, const struct error *failure);

	struct waiter step;
	bool has_turn;
	struct name_write write;
};

void deletion_start(struct deletion *deletion);
