/*
 * Makes a sealed bundle like another, in new memory that has yet to be filled. Its storages keep
 * their numbers, and are packed as one put would pack them.
 */
#pragma once

#include "daemon/store/creation.h"
#include "daemon/store/movable.h"
#include "daemon/store/store.h"

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct rebuild {
	struct store *store;
	struct account *account;
	const struct manifest *manifest;
	size_t first_read_only;
	const struct homes *homes;
	const uint8_t *home_numbers; /* for each of the manifest's segments */
	/* The manifest's bundle, or NULL. Storages of it that need not move are shared. */
	const struct bundle *old;
	bool is_for_host;        /* else each storage goes to its home */
	int64_t evicts_until_ms; /* as in struct allocation */
	const struct progress *progress;
	struct waiter *waiter; /* is done later */

	/* After a success. The lists borrow from the two bundles, and go by storages' numbers. */
	struct bundle *bundle;
	struct storage **storages, **old_storages;
	uint64_t n_shared_entries;
	const struct device *starved; /* after a failure for lack of memory: where */

	struct target {
		struct served_device *served;
		struct heap_key key;
		uint64_t n_bytes_left;
	} targets[MAX_HOMES];
	int (*stage)(struct rebuild *rebuild);
	size_t home, next;
	uint32_t n_met;
	struct creation creation;
	struct creation_item *items;
	uint32_t *item_numbers;
	size_t n_items;
	struct chore chore;
	struct waiter sealing;
	struct error failure; /* or ERROR_NONE */
};

/* If it fails, the waiter is not done. It needs rebuild_deinit() either way. */
int rebuild_start(struct rebuild *rebuild, struct error *error);
/* Accepts a zeroed one. */
void rebuild_deinit(struct rebuild *rebuild);
