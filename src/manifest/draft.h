/*
 * Writing a manifest. Entries and metadata are added in any number of parts, and then it is built.
 */
#pragma once

#include "src/manifest/manifest.h"

struct growing_bytes {
	char *bytes;
	size_t n_bytes, capacity;
};

/* Room for @n_more after the last byte. */
int growing_bytes_reserve(struct growing_bytes *growing, size_t n_more, struct error *error);

/* A zeroed one is empty. */
struct manifest_draft {
	size_t n_entries;
	struct growing_bytes starts; /* a uint32_t for each record */
	struct growing_bytes records, metadata;
};

void manifest_draft_deinit(struct manifest_draft *draft);

/* Fills an empty draft with all the entries and the metadata of a checked manifest. */
int manifest_draft_copy(struct manifest_draft *draft, const struct manifest *manifest,
                        struct error *error);

/* @key is text within the limit, and @layout a tensor's. */
int manifest_draft_add(struct manifest_draft *draft, const char *key, const struct layout *layout,
                       bool writable, struct error *error);
int manifest_draft_add_metadata(struct manifest_draft *draft, const void *bytes, size_t n_bytes,
                                struct error *error);
bool manifest_draft_is_writable(const struct manifest_draft *draft, size_t number);

/* Where a draft's entries lie. Both kinds are numbered in the order of their first use. */
struct manifest_placement {
	uint32_t *storage_numbers; /* for each entry */
	struct manifest_storage *storages;
	struct manifest_segment *segments;
	size_t n_storages, n_segments;
};

/*
 * Refuses a key that is there twice, and metadata that is not pairs of text. @fd becomes the sealed
 * memfd, which the caller owns, or -1 if the manifest is small enough to need none.
 */
int manifest_build(const struct manifest_draft *draft, const struct manifest_placement *placement,
                   struct manifest *manifest, int *fd, struct error *error);
