/*
 * Finds out, over as many turns as it takes, whether anything but its one name holds a bundle or
 * any of its storages, and what it would free. The bundle must be pinned.
 *
 * A storage that is found free can be held again only through an open of the name, or by a token
 * that has been attached before.
 */
#pragma once

#include "daemon/store/bundle.h"

#define MAX_SHARES 16

/* Bytes of a segment that lie side by side. */
struct stretch {
	uint64_t offset, n_bytes;
};

/* What a bundle takes of one segment. */
struct share {
	const struct segment *segment;
	uint64_t n_bytes;
	struct stretch longest;
};

/* The caller sets the first part, and zeroes the rest. */
struct vacancy {
	const struct bundle *bundle;
	uint64_t n_other_refs;   /* to its storages, that do not count */
	const struct heap *heap; /* of the allocation that wants room, or NULL */

	bool is_held;
	bool has_writers;
	bool has_suspects;   /* a mapping may have outlived its connection */
	uint32_t last_write; /* the latest of its storages' */
	/* What it would free on that heap's device, and of that, for that heap's owner. */
	uint64_t n_gained_bytes, n_own_bytes;
	/* Beside that, its parts of segments there, which may or may not come free with them. */
	struct share shares[MAX_SHARES];
	size_t n_shares;
	uint64_t n_gpu_bytes;

	size_t n_entries_seen;
	uint32_t n_storages_seen;
	uint64_t n_refs;
	const struct segment *segment; /* of the last storages, which take so much of it: */
	uint64_t n_run_bytes, run_offset;
};

/* Returns true when the findings are there. */
bool vacancy_step(struct vacancy *vacancy, struct chores *chores);
