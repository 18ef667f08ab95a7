/*
 * The segments of one device, from first charge to last refund. An empty segment is cached for a
 * few seconds, then closed: its leases are recalled, and when the last is back the worker frees it.
 */
#pragma once

#include "daemon/memory/heap.h"
#include "daemon/work/worker.h"

/* What one user has reserved on the device. */
struct quota {
	struct table_link link;
	uid_t uid;
	uint64_t bytes_reserved;
};

struct segments {
	struct worker *worker;
	uint64_t bytes_limit;
	uint64_t bytes_reserved;
	size_t count;
	uint64_t user_bytes_limit;
	struct table quotas;
	uint64_t n_dormant_bytes; /* of all that ever were */

	struct segment *cache; /* the oldest first */
	size_t n_cached;
	struct event *expiry;

	size_t n_closing; /* waiting for clients */
	size_t n_freeing; /* waiting for the worker */
	void (*on_freed)(struct segments *segments);
	/* The daemon is leaving. IPC memory that a client still maps is left to the driver. */
	bool stopping;
};

/* The worker, the limits and the callback are the caller's to set. */
int segments_init(struct segments *segments, struct event_base *base, struct error *error);
void segments_deinit(struct segments *segments);

/* It lives as long as the device. */
int segments_get_quota(struct segments *segments, uid_t uid, struct quota **quotap,
                       struct error *error);
/* What the limits leave for a new segment of @heap. */
uint64_t segments_free_bytes(const struct heap *heap);

/* The newest cached segment of @heap with a size in these bounds, or NULL. */
struct segment *segments_find_cached(struct segments *segments, const struct heap *heap,
                                     uint64_t min_bytes, uint64_t max_bytes);
void segments_close_cached(struct segments *segments);

/* Charges @n_bytes to the device, for a segment whose memory the caller then allocates. */
int segment_new(struct heap *heap, uint64_t n_bytes, struct segment **segmentp,
                struct error *error);
/* The same whatever the limits, for memory that is there already. It has no ranges. */
int segment_new_restored(struct heap *heap, uint64_t n_bytes, struct segment **segmentp,
                         struct error *error);
/* Gives such a segment a GPU's memory, and takes the descriptor, with no call to the driver. */
void segment_make_dormant(struct segment *segment, const struct memory_export *export);
/* The two steps that end that: the first on the device's worker, the second on the event thread. */
int segment_import_dormant(struct segment *segment, struct error *error);
void segment_awaken(struct segment *segment);
/* On a worker: pins a segment of a pinned heap for all GPUs, unless that has been tried. */
int segment_pin(struct segment *segment, struct device *gpu, struct error *error);
/* Puts a new or cached segment to use. */
void segment_set_use(struct segment *segment, enum segment_use use);
/* Puts a new segment, whose memory is imported, to its one use. Returns its range, taken. */
struct range *segment_borrow(struct segment *segment, struct loan *loan);
/* Caches or closes a segment in which nothing is taken. */
void segment_on_empty(struct segment *segment);
/* Frees a segment that holds no memory. */
void segment_free(struct segment *segment);
/* Starts to free an empty segment. */
void segment_close(struct segment *segment);
/* Acts on a change in its leases. */
void segment_review(struct segment *segment);
