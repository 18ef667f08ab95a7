/*
 * A heap is the segments of one device, owner, group, mode, way of sharing and class of size.
 * Memory never moves from one heap to another, so nobody is given another user's old data.
 *
 * Only a segment's free parts have records, so a heap spends no memory on the storages in it.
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
	unsigned borrowed;   /* its segments are clients' own memory, and are not charged */
	unsigned size_class; /* keeps small storages from pinning large ones' memory */
};

enum segment_use {
	SEGMENT_SLAB,     /* its gaps go to new storages */
	SEGMENT_WHOLE,    /* for one large storage */
	SEGMENT_ONE_TIME, /* no part of it is ever given out again */
	SEGMENT_CACHED,
	SEGMENT_CLOSING, /* waiting for its leases */
	SEGMENT_FREEING, /* with the worker */
};

/* What a borrowed segment knows of its lender. */
struct loan {
	pid_t lender_pid;
	uint64_t lender_mark, lender_address;
	bool lender_is_gone;
	void (*on_returned)(struct loan *loan); /* once no process has the segment open */
	struct loan *prev, *next;               /* of the lender */
};

/* Who, beside the holders of its storages, may be using a segment. */
struct segment_users {
	struct lease *leases;
	unsigned n_suspects;   /* leases of clients that are gone, but may be alive */
	uint64_t doubt_before; /* if set, whoever mapped it before that id may use any part */
	bool are_unknown;      /* anyone may use any part, for ever */
};

struct segment {
	uint64_t id;
	struct heap *heap;
	struct memory memory;
	uint64_t n_bytes;
	enum segment_use use;
	struct segment_users users;
	struct loan *loan;

	uint64_t n_taken_bytes;
	void *gap_tree;          /* of tsearch()'s, by offset */
	struct gap *gaps;        /* the same, in no order */
	struct gap *discardable; /* those of them with whole pages that the system could have */
	struct shelf *shelves;   /* one for each bin, once it has been offered */
	bool is_offered;         /* its shelves that have gaps are in its heap's bins */

	struct device *pinned_by;
	atomic_bool pin_was_tried;
	/*
	 * A restored GPU segment that the daemon has not imported. Clients can map it, by its
	 * descriptor. Its address is made up, and serves only to check copies.
	 */
	bool is_dormant;
};

struct heap {
	struct table_link link;
	struct heap_key key;
	struct device *device;
	struct segments *segments;
	struct quota *quota;           /* its owner's */
	uint64_t slab_bytes;           /* of the slabs in use */
	struct segment null_segment;   /* with the id 0: what storages of no bytes lie in */
	struct shelf *bins[HEAP_BINS]; /* four to each doubling of size */
};

/* One segment's gaps of one bin. So offering a segment takes no step for each gap. */
struct shelf {
	struct gap *gaps;
	struct shelf *prev, *next;
};

/* A free part of a segment. No two touch. */
struct gap {
	struct segment *segment;
	uint64_t offset, n_bytes;
	uint64_t n_discarded_bytes; /* of its whole pages, which the system has back */
	struct gap *prev, *next;
	struct gap *shelf_prev, *shelf_next;
	struct gap *discardable_prev, *discardable_next;
};

struct hole {
	uint64_t offset, n_bytes;
};

/* Where some taken bytes start. Their owner remembers how many they are. */
struct range {
	struct segment *segment;
	uint64_t offset;
};

static inline uintptr_t range_address(struct range range)
{
	return range.segment->memory.address + range.offset;
}

/* Other users may map such a heap's segments, so each holds what one request made, and no more. */
static inline bool heap_admits_others(const struct heap *heap)
{
	return heap->key.ownership.mode & 077;
}

/* Makes a segment in which nothing is taken one gap. */
int heap_clear(struct segment *segment, struct error *error);
/* And its shelves. */
void heap_forget_gaps(struct segment *segment);

/* Without memory for its shelves, it is not offered. */
void heap_set_offered(struct segment *segment, bool is_offered);

/* An offered gap of at least @n_bytes, and among the smallest such, or NULL. */
struct gap *heap_find(struct heap *heap, uint64_t n_bytes);

/* Takes the start of a gap. Here and below, sizes are rounded up to RANGE_ALIGNMENT. */
struct range heap_take(struct gap *gap, uint64_t n_bytes);
/* Takes the very bytes that an earlier daemon had. Refuses them unless they are all free. */
int heap_take_at(struct range range, uint64_t n_bytes, struct error *error);
/* Any aligned part of what was taken. Without memory for a gap, it is lost until all are back. */
void heap_give_back(struct range range, uint64_t n_bytes);

/* Counts a discardable gap's whole pages as discarded, and adds the new ones to @n_gained_bytes. */
struct hole heap_discard(struct gap *gap, uint64_t *n_gained_bytes);
