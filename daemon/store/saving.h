/*
 * Makes a stored bundle of one in memory. A storage that the name has on disk already is not
 * written again: if it may have had a writer, its checksum decides.
 */
#pragma once

#include "daemon/disk/name_file.h"
#include "daemon/disk/writing.h"
#include "daemon/store/movable.h"
#include "daemon/store/store.h"

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct saving {
	struct store *store;
	const char *name;
	struct bundle *bundle;
	uid_t payer;
	struct progress *progress;
	struct waiter *waiter; /* is done now or later */

	struct stored *stored; /* after a success: new, or the name's own if nothing has changed */

	struct bundle *base_bundle;
	struct stored *base;
	uint32_t epoch, base_epoch;
	struct bundle_homes homes;
	struct awakening awakening;
	struct writing writing;
	struct waiter step;
};

void saving_start(struct saving *saving);
/* For a new stored bundle that its name's file may list, though the name will not have it. */
void saving_leave_in_doubt(struct saving *saving);
/* Accepts a zeroed one. */
void saving_deinit(struct saving *saving);

/* They borrow from both. */
struct name_facts version_facts(const struct version *version, struct stored *stored);
