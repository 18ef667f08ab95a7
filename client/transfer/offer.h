/*
 * What a source tells its receivers of one version: a header, a glance at each part, and the
 * manifest. Both sides list the parts from the manifest alone, in the order of the source's memory.
 */
#pragma once

#include <limits.h>

#include "client/transfer/parts.h"

struct offer_header {
	char magic[8];
	uint32_t format; /* in the source's byte order, so that another's is refused too */
	uint32_t n_parts;
	uint64_t seed;    /* of the glances and the digests */
	uint64_t version; /* these two are where it was first published */
	char machine[HOST_NAME_MAX + 8];
};

/* A zeroed one needs no deinit. */
struct offer {
	struct offer_header header;
	struct manifest manifest;
	uint64_t *glances;
	struct parts parts;     /* as they lie at the source; only that can map them */
	uint32_t *part_numbers; /* for each of the manifest's storages */
	char *description;      /* only at the source */
	size_t description_bytes;
};

/* Each needs offer_deinit() even if it fails. The first borrows @bundle. */
int offer_make(struct offer *offer, tcopy_bundle *bundle, struct error *error);
int offer_read(struct offer *offer, const void *description, size_t n_bytes, struct error *error);
void offer_deinit(struct offer *offer);

static inline size_t offer_part_of(const struct offer *offer, size_t entry)
{
	return offer->part_numbers[manifest_rows(&offer->manifest)[entry].storage];
}

/* The segment that an entry of a checked manifest lies in. */
static inline const struct manifest_segment *entry_segment(const struct manifest *manifest,
                                                           size_t entry)
{
	uint32_t storage = manifest_rows(manifest)[entry].storage;

	return &manifest_segments(manifest)[manifest_places(manifest)[storage].segment];
}

static inline struct device_id entry_device(const struct manifest *manifest, size_t entry)
{
	struct device_id id;

	memcpy(id.bytes, entry_segment(manifest, entry)->device, sizeof(id.bytes));
	return id;
}
