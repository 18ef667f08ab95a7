/*
 * The segments and storages that the last daemon left, by their ids. Any name may share them, so
 * they are held, and none of their pages is discarded, until all records have been read.
 */
#pragma once

#include "daemon/devices/devices.h"
#include "daemon/persist/record.h"

/* Set the first two, and zero the rest. */
struct salvage {
	struct recovery *recovery;
	struct devices *devices;

	struct table segments, storages;
};

struct salvaged_segment {
	struct table_link link;
	uint64_t id;
	unsigned n_mentions; /* the storages of one that is mentioned once need not be remembered */
	bool has_unlocked_mappings;
	struct segment *segment;
	struct kept *kept;
};

#define salvage_refuse(error, reason) error_set(error, ERROR_INVALID_ARGUMENT, "%s", reason)

/* Call it for every record's segments, before any of the rest. */
int salvage_mention(struct salvage *salvage, uint64_t segment_id, unsigned n_times,
                    struct error *error);

/* Takes the segment over, at its first mention. One with the id 0 needs no slot. */
int salvage_get_segment(struct salvage *salvage, const struct manifest_segment *described,
                        uint32_t slot, bool has_unlocked_mappings, struct segment **segmentp,
                        struct error *error);
/* Whether another record may have some of the same storages. */
bool salvage_is_shared(const struct salvage *salvage, const struct segment *segment);
/* One that other records may have too. The caller gets a reference. */
int salvage_get_storage(struct salvage *salvage, struct segment *segment,
                        const struct manifest_storage *described, struct storage **storagep,
                        struct error *error);

/* What only dropped names had is freed here. If it @is_whole, free pages may go from now on. */
void salvage_deinit(struct salvage *salvage, bool is_whole);
