/*
 * A heap is the segments of one device, owner, group, mode and way of sharing. Memory never moves
 * from one heap to another, so nobody is given another user's old data.
 *
 * Every segment is tiled by ranges, and no two free ones touch. Only the free ranges of an offered
 * segment are found by heap_find(). A restored segment has taken ranges alone, in any order: the
 * last daemon's clients may still use any other part of it.
 */
#pragma once

#include "daemon/memory/ownership.h"
#include "src/base/table.h"
#include "src/device/device.h"

#define RANGE_ALIGNMENT 256
#define HEAP_BINS (4 * 56)

/* Compared as bytes, so it has no padding. */
struct heap_key {
	struct ownership ownership;
	enum sharing sharing;
	unsigned pinned;
	unsigned borrowed; /* its segments are clients' own memory, and are not charged */
};

struct heap {
	struct table_link link;
	struct heap_key key;
	struct device *device;
	struct segments *segments;
	struct quota *quota;           /* its owner's */
	uint64_t slab_bytes;           /* of the slabs in use */
	struct range *bins[HEAP_BINS]; /* free ranges, four bins to each doubling of size */
};

enum segment_use {
	SEGMENT_SLAB,      /* for many small storages */
	SEGMENT_WHOLE,     /* for one large storage */
	SEGMENT_EXCLUSIVE, /* for one storage alone, as its IPC handle gets around */
	SEGMENT_RESTORED,
	SEGMENT_CACHED,
	SEGMENT_CLOSING, /* waiting for its leases */
	SEGMENT_FREEING, /* with the worker */
};

/* What a borrowed segment knows of its lender. */
struct loan {
	uint64_t origin; /* where in the allocation the storage starts */
	pid_t lender_pid;
	uint64_t lender_mark, lender_address;
	bool lender_is_gone;
	void (*on_returned)(struct loan *loan); /* once no process has the segment open */
};

struct segment {
	uint64_t id;
	struct heap *heap;
	struct memory memory;
	enum segment_use use;
	struct range *ranges; /* in order of address */
	bool offered;
	struct device *pinned_by;
	atomic_bool pin_was_tried;
	/*
	 * A restored GPU segment that the daemon has not imported. Clients can map it, by its
	 * descriptor. Its address is made up, and serves only to check copies.
	 */
	bool is_dormant;
	struct memory awakened; /* the worker's import of it, until the event thread takes that */
	struct loan *loan;
	struct slot *slot; /* at the keeper, while a name needs it */
	uint64_t walk;     /* the last that met it */

	struct lease *leases;
	unsigned n_suspects; /* leases of clients that are gone, but may be alive */
	bool retired;        /* something may write to it for ever, so no range is reused */

	int64_t cached_since_ms;
	struct segment *prev, *next; /* in the cache */
};

struct range {
	struct segment *segment;
	uint64_t offset;
	uint64_t n_bytes;
	bool taken;
	struct range *prev, *next;
	struct range *bin_prev, *bin_next;
};

/* Makes a new segment one free range. It is not offered. */
int heap_tile(struct segment *segment, uint64_t n_bytes, struct error *error);
void heap_untile(struct segment *segment);

void heap_set_offered(struct segment *segment, bool offered);

/* An offered free range of at least @n_bytes, and among the smallest such, or NULL. */
struct range *heap_find(struct heap *heap, uint64_t n_bytes);

/* Takes the first @n_bytes of a free range, and shortens it to them. */
int heap_take(struct range *range, uint64_t n_bytes, struct error *error);
/* Leaves a taken range its first @n_bytes, and makes another of what follows them. */
int heap_split(struct range *range, uint64_t n_bytes, struct range **restp, struct error *error);
/* @range is gone afterwards. Returns whether its segment is now empty. */
bool heap_give_back(struct range *range);

/* Where its bytes start in its segment's memory. */
static inline uint64_t range_start(const struct range *range)
{
	return range->segment->loan ? range->segment->loan->origin : range->offset;
}

static inline uintptr_t range_address(const struct range *range)
{
	return range->segment->memory.address + range_start(range);
}
