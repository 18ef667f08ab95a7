/*
 * A bundle's memory: a reference to a storage for each entry. Its fields change only on the event
 * thread, and not while a worker describes it.
 */
#pragma once

#include "daemon/store/storage.h"
#include "src/manifest/draft.h"

/* A zeroed one is empty. */
struct placement {
	struct growing_bytes entries; /* pointers to storages */

	/* Known once it is described. The segments are numbered as in the manifest. */
	struct segment **segments;
	size_t n_segments;
	uint64_t n_bytes;          /* of the storages, each counted once */
	const struct device *home; /* of the largest of them, or NULL */
	bool has_borrowed;
};

static inline size_t placement_count(const struct placement *placement)
{
	return placement->entries.n_bytes / sizeof(struct storage *);
}

static inline struct storage *placement_at(const struct placement *placement, size_t entry)
{
	return ((struct storage **)(void *)placement->entries.bytes)[entry];
}

int placement_reserve(struct placement *placement, size_t n_more, struct error *error);
/* There must be room. */
void placement_add(struct placement *placement, struct storage *storage);
void placement_drop_last(struct placement *placement);
/* It must have no entries left. Any thread may call it. */
void placement_deinit(struct placement *placement);

/* Adds to the totals. Call it once for each storage. */
void placement_count_storage(struct placement *placement, const struct storage *storage,
                             uint64_t *n_largest_bytes);

/* Numbers the storages and the segments, and builds the manifest. Any thread may call it. */
int placement_describe(struct placement *placement, const struct manifest_draft *draft,
                       struct manifest *manifest, int *fd, struct error *error);
