/*
 * The segments of one device, from first charge to last refund. An empty segment is cached for a
 * few seconds, then closed: its leases are recalled, and the worker frees it.
 */
#pragma once

#include "daemon/memory/heap.h"
#include "daemon/work/worker.h"

/* Longer than a client keeps an idle mapping, so that few leases need recalling. */
#define SEGMENT_CACHE_MS 4000

/* What one user has reserved on the device. */
struct quota {
	struct table_link link;
	uid_t uid;
	uint64_t bytes_reserved;
	unsigned n_open_segments; /* that other users may map */
};

struct segments {
	struct worker *worker;
	uint64_t bytes_limit;
	uint64_t bytes_reserved;
	struct table all; /* by id */
	uint64_t user_bytes_limit;
	struct table quotas;
	uint64_t n_dormant_bytes; /* of all that ever were */

	struct charged_segment *cache; /* the oldest first */
	size_t n_cached;
	uint64_t n_cached_bytes;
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
/* What the device's limit leaves, what the owner's does, and what both do for a segment of @heap.
 */
uint64_t segments_left_on_device(const struct segments *segments);
uint64_t segments_left_for_owner(const struct heap *heap);
uint64_t segments_free_bytes(const struct heap *heap);

/* The newest cached segment of @heap with a size in these bounds, or NULL. */
struct segment *segments_find_cached(struct segments *segments, const struct heap *heap,
                                     uint64_t min_bytes, uint64_t max_bytes);
void segments_close_cached(struct segments *segments);
/* The segment of a link in the table of all. NULL gives NULL. */
struct segment *segment_of_link(struct table_link *link);

/* Charges @n_bytes to the device, for a segment whose memory the caller then allocates. */
int segment_new(struct heap *heap, uint64_t n_bytes, struct segment **segmentp,
                struct error *error);
/*
 * Takes over, whatever the limits, the memory that an earlier daemon left in @fd, and @fd too if it
 * succeeds. A GPU's is dormant. Its users are unknown. It comes with a hold.
 */
int segment_restore(struct heap *heap, uint64_t id, int fd, uint64_t n_bytes,
                    struct segment **segmentp, struct error *error);
/* The two steps that wake one: the first on the device's worker, the second on the event thread. */
int segment_import_dormant(struct segment *segment, struct error *error);
void segment_awaken(struct segment *segment);
/* On a worker: pins a segment of a pinned heap for all GPUs, unless that has been tried. */
int segment_pin(struct segment *segment, struct device *gpu, struct error *error);
void segment_set_use(struct segment *segment, enum segment_use use);

/* What it counts for against the limits. */
uint64_t segment_charge(const struct segment *segment);
/* For pages that have gone back to the system. */
void segment_refund_discarded(struct segment *segment, uint64_t n_bytes);
/* For those that an earlier daemon gave back. Call it once, when all storages are restored. */
void segment_refund_inherited_holes(struct segment *segment);
/* Whether single pages of it can. Pinned ones would stay. */
bool segment_can_discard(const struct segment *segment);

/* A hold keeps it in use, even if nothing in it is taken. */
void segment_hold(struct segment *segment);
void segment_release(struct segment *segment);
/* Caches or closes it, if nothing in it is taken and it has no hold. */
void segment_retire_if_empty(struct segment *segment);
/* Frees a segment that holds no memory. */
void segment_free(struct segment *segment);
/* Starts to free an empty segment. */
void segment_close(struct segment *segment);
/* Acts on a change in its users. */
void segment_review(struct segment *segment);
