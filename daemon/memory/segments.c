#include "daemon/memory/segments.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/memory/lease.h"
#include "daemon/work/id.h"

#define CACHE_MAX_SEGMENTS 256
/*
 * Those that other users may map can be as small as a page, and each takes a descriptor and a
 * mapping.
 */
#define MAX_OPEN_SEGMENTS 16000
/* Past every real address, so that no dormant segment seems to overlap another segment. */
#define FIRST_DORMANT_ADDRESS (UINT64_C(1) << 62)

/* A segment, with what only this file knows of it. Freeing must not fail, so the job is here. */
struct charged_segment {
	struct table_link link;
	struct segment segment;
	uint64_t charge;
	uint64_t n_inherited_hole_bytes; /* refunded already, though its gaps do not say so yet */
	unsigned n_holds;
	struct memory awakened; /* the worker's import, until the event thread takes that */
	int64_t cached_since_ms;
	struct charged_segment *prev, *next; /* in the cache */
	bool discards; /* its release takes the pages from under idle mappings */
	struct job release;
};

static struct charged_segment *charged(const struct segment *segment)
{
	return CONTAINER_OF(segment, struct charged_segment, segment);
}

struct segment *segment_of_link(struct table_link *link)
{
	return link ? &CONTAINER_OF(link, struct charged_segment, link)->segment : NULL;
}

uint64_t segment_charge(const struct segment *segment)
{
	return charged(segment)->charge;
}

static void refund(struct segment *segment, uint64_t n_bytes)
{
	charged(segment)->charge -= n_bytes;
	segment->heap->segments->bytes_reserved -= n_bytes;
	segment->heap->quota->bytes_reserved -= n_bytes;
}

void segment_refund_discarded(struct segment *segment, uint64_t n_bytes)
{
	uint64_t n_refunded = MIN(n_bytes, charged(segment)->n_inherited_hole_bytes);

	charged(segment)->n_inherited_hole_bytes -= n_refunded;
	refund(segment, n_bytes - n_refunded);
}

void segment_refund_inherited_holes(struct segment *segment)
{
	struct stat status;
	uint64_t n_kept;

	if (!segment_can_discard(segment) || fstat(segment->memory.shared.fd, &status) < 0)
		return;

	n_kept = MAX((uint64_t)status.st_blocks * S_BLKSIZE, segment->n_taken_bytes);
	charged(segment)->n_inherited_hole_bytes = segment->n_bytes - MIN(n_kept, segment->n_bytes);
	refund(segment, charged(segment)->n_inherited_hole_bytes);
}

bool segment_can_discard(const struct segment *segment)
{
	return segment->heap->device->page_bytes > 0 && !segment->heap->key.pinned;
}

static int release_step(struct job *job, struct stream *stream UNUSED, struct error *error UNUSED)
{
	struct charged_segment *owner = CONTAINER_OF(job, struct charged_segment, release);
	struct segment *segment = &owner->segment;

	if (segment->pinned_by)
		segment->pinned_by->ops->unpin(segment->pinned_by, segment->memory.address);
	if (owner->discards)
		segment->heap->device->ops->discard(&segment->memory, 0, segment->n_bytes);
	if (segment->is_dormant)
		close(segment->memory.shared.fd);
	else if (segment->memory.device)
		segment->memory.device->ops->release(&segment->memory);
	return 0;
}

void segment_free(struct segment *segment)
{
	refund(segment, segment_charge(segment));
	segment->heap->quota->n_open_segments -= heap_admits_others(segment->heap);
	table_remove(&segment->heap->segments->all, &charged(segment)->link);
	if (segment->loan)
		segment->loan->on_returned(segment->loan);
	heap_forget_gaps(segment);
	free(charged(segment));
}

static void release_finish(struct job *job, struct error *failure UNUSED)
{
	struct segment *segment = &CONTAINER_OF(job, struct charged_segment, release)->segment;
	struct segments *segments = segment->heap->segments;

	segment_free(segment);
	segments->n_freeing--;
	segments->on_freed(segments);
}

/*
 * A client that is known to hold no storage here only has the mapping in its cache. Where pages can
 * be taken from under that, nothing waits for the client, which may be stopped.
 */
static void continue_closing(struct segment *segment)
{
	struct segments *segments = segment->heap->segments;

	charged(segment)->discards = segment->users.leases && segment_can_discard(segment) &&
	                             segment_prove_users(segment);
	leases_recall(segment, charged(segment)->discards);
	if (segment->users.leases)
		return;

	if (segments->stopping && segment->users.are_unknown &&
	    segment->heap->key.sharing == SHARING_IPC && !segment->loan)
		segment->memory.device = NULL;
	segment->use = SEGMENT_FREEING;
	segments->n_closing--;
	segments->n_freeing++;
	worker_submit(segments->worker, &charged(segment)->release);
}

/* Every change of use goes through here, which keeps the counts and lists that follow from it. */
void segment_set_use(struct segment *segment, enum segment_use use)
{
	struct segments *segments = segment->heap->segments;

	if (segment->use == SEGMENT_SLAB)
		segment->heap->slab_bytes -= segment->n_bytes;
	if (segment->use == SEGMENT_CACHED) {
		DL_DELETE(segments->cache, charged(segment));
		segments->n_cached--;
		segments->n_cached_bytes -= segment->n_bytes;
	}

	segment->use = use;
	heap_set_offered(segment, use == SEGMENT_SLAB && segment_users_are_known(segment));
	if (use == SEGMENT_SLAB)
		segment->heap->slab_bytes += segment->n_bytes;
	if (use == SEGMENT_CACHED) {
		DL_APPEND(segments->cache, charged(segment));
		segments->n_cached++;
		segments->n_cached_bytes += segment->n_bytes;
	}
	if (use == SEGMENT_CLOSING)
		segments->n_closing++;
}

void segment_close(struct segment *segment)
{
	segment_set_use(segment, SEGMENT_CLOSING);
	continue_closing(segment);
}

static void schedule_expiry(struct segments *segments)
{
	int64_t wait_ms;

	if (!segments->cache || evtimer_pending(segments->expiry, NULL))
		return;

	wait_ms = MAX(segments->cache->cached_since_ms + SEGMENT_CACHE_MS - now_ms(), 1);
	evtimer_add(segments->expiry, (&(struct timeval){ wait_ms / 1000, wait_ms % 1000 * 1000 }));
}

static void on_expiry(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct segments *segments = argument;

	while (segments->cache && now_ms() - segments->cache->cached_since_ms >= SEGMENT_CACHE_MS)
		segment_close(&segments->cache->segment);
	schedule_expiry(segments);
}

int segments_init(struct segments *segments, struct event_base *base, struct error *error)
{
	segments->expiry = evtimer_new(base, on_expiry, segments);
	return segments->expiry ? 0 : error_no_memory(error);
}

void segments_deinit(struct segments *segments)
{
	struct quota *quota;

	while ((quota = table_first(&segments->quotas))) {
		table_remove(&segments->quotas, &quota->link);
		free(quota);
	}
	if (segments->expiry)
		event_free(segments->expiry);
}

int segments_get_quota(struct segments *segments, uid_t uid, struct quota **quotap,
                       struct error *error)
{
	struct quota *quota = table_find(&segments->quotas, &uid, sizeof(uid));

	if (!quota) {
		quota = calloc(1, sizeof(*quota));
		if (!quota)
			return error_no_memory(error);
		quota->uid = uid;
		if (table_add(&segments->quotas, &quota->link, &quota->uid, sizeof(uid), error) <
		    0) {
			free(quota);
			return -1;
		}
	}
	*quotap = quota;
	return 0;
}

/* Restored segments can be past a limit. */
static uint64_t left_of(uint64_t limit, uint64_t reserved)
{
	return limit - MIN(reserved, limit);
}

uint64_t segments_left_on_device(const struct segments *segments)
{
	return left_of(segments->bytes_limit, segments->bytes_reserved);
}

uint64_t segments_left_for_owner(const struct heap *heap)
{
	return left_of(heap->segments->user_bytes_limit, heap->quota->bytes_reserved);
}

uint64_t segments_free_bytes(const struct heap *heap)
{
	return MIN(segments_left_on_device(heap->segments), segments_left_for_owner(heap));
}

struct segment *segments_find_cached(struct segments *segments, const struct heap *heap,
                                     uint64_t min_bytes, uint64_t max_bytes)
{
	struct charged_segment *cached = segments->cache;

	for (size_t i = 0; i < segments->n_cached; i++) {
		cached = cached->prev;
		if (cached->segment.heap == heap && cached->charge >= min_bytes &&
		    cached->charge <= max_bytes)
			return &cached->segment;
	}
	return NULL;
}

void segments_close_cached(struct segments *segments)
{
	while (segments->cache)
		segment_close(&segments->cache->segment);
}

static int create(struct heap *heap, uint64_t id, uint64_t n_bytes, struct segment **segmentp,
                  struct error *error)
{
	struct charged_segment *made = calloc(1, sizeof(*made));
	struct segment *segment;

	if (!made)
		return error_no_memory(error);

	segment = &made->segment;
	segment->id = id;
	segment->heap = heap;
	segment->n_bytes = n_bytes;
	segment->use = SEGMENT_ONE_TIME;
	if ((!heap->key.borrowed && heap_clear(segment, error) < 0) ||
	    table_add(&heap->segments->all, &made->link, &segment->id, sizeof(id), error) < 0) {
		heap_forget_gaps(segment);
		free(made);
		return -1;
	}

	made->charge = heap->key.borrowed ? 0 : n_bytes;
	made->release.step = release_step;
	made->release.finish = release_finish;
	heap->segments->bytes_reserved += made->charge;
	heap->quota->bytes_reserved += made->charge;
	heap->quota->n_open_segments += heap_admits_others(heap);
	*segmentp = segment;
	return 0;
}

int segment_new(struct heap *heap, uint64_t n_bytes, struct segment **segmentp, struct error *error)
{
	const struct segments *segments = heap->segments;
	uint64_t n_free = segments_free_bytes(heap);
	bool is_users = n_free < segments_left_on_device(segments);

	if (!heap->key.borrowed && n_bytes > n_free)
		return error_set(
			error, ERROR_OUT_OF_MEMORY, "needs %s, but only %s of %s %s limit is free",
			text_size(n_bytes).chars, text_size(n_free).chars,
			is_users ? "your" : "the",
			text_size(is_users ? segments->user_bytes_limit : segments->bytes_limit)
				.chars);
	if (heap_admits_others(heap) && heap->quota->n_open_segments >= MAX_OPEN_SEGMENTS)
		return error_set(error, ERROR_LIMIT,
		                 "you have reached the limit of %d segments that other users may "
		                 "map: make many such tensors with one put or load",
		                 MAX_OPEN_SEGMENTS);
	return create(heap, id_next(), n_bytes, segmentp, error);
}

int segment_restore(struct heap *heap, uint64_t id, int fd, uint64_t n_bytes,
                    struct segment **segmentp, struct error *error)
{
	struct memory_export export = { .sharing = heap->key.sharing,
		                        .n_bytes = n_bytes,
		                        .fd = fd };
	struct segments *segments = heap->segments;
	struct segment *segment;

	if (create(heap, id, n_bytes, &segment, error) < 0)
		return -1;

	/* An import takes a context, for which a GPU that is full of models may have no room. */
	if (!device_is_host(heap->device)) {
		segment->is_dormant = true;
		segment->memory =
			(struct memory){ heap->device,
			                 FIRST_DORMANT_ADDRESS + segments->n_dormant_bytes, true,
			                 export };
		segments->n_dormant_bytes += n_bytes;
	} else if (heap->device->ops->import(heap->device, &export, true, &segment->memory, error) <
	           0) {
		segment_free(segment);
		return -1;
	}
	segment->memory.shared.fd = fd;
	segment->users.are_unknown = true;
	segment_hold(segment);
	*segmentp = segment;
	return 0;
}

int segment_import_dormant(struct segment *segment, struct error *error)
{
	struct memory *awakened = &charged(segment)->awakened;
	struct device *gpu = segment->heap->device;

	if (awakened->device)
		return 0;
	return gpu->ops->import(gpu, &segment->memory.shared, true, awakened, error);
}

void segment_awaken(struct segment *segment)
{
	if (segment->is_dormant)
		segment->memory.address = charged(segment)->awakened.address;
	segment->is_dormant = false;
}

int segment_pin(struct segment *segment, struct device *gpu, struct error *error)
{
	if (!segment->heap->key.pinned || !gpu->ops->pin ||
	    atomic_exchange(&segment->pin_was_tried, true))
		return 0;
	if (gpu->ops->pin(gpu, segment->memory.address, segment->memory.shared.n_bytes, true,
	                  error) < 0)
		return -1;

	segment->pinned_by = gpu;
	return 0;
}

void segment_hold(struct segment *segment)
{
	charged(segment)->n_holds++;
}

void segment_release(struct segment *segment)
{
	charged(segment)->n_holds--;
	segment_retire_if_empty(segment);
}

void segment_retire_if_empty(struct segment *segment)
{
	struct segments *segments = segment->heap->segments;
	struct error ignored;

	if (segment->n_taken_bytes > 0 || charged(segment)->n_holds > 0)
		return;
	if (segment->use == SEGMENT_ONE_TIME || !segment_users_are_known(segment) ||
	    segments->stopping || heap_clear(segment, &ignored) < 0) {
		segment_close(segment);
		return;
	}

	segment_set_use(segment, SEGMENT_CACHED);
	charged(segment)->cached_since_ms = now_ms();
	if (segments->n_cached > CACHE_MAX_SEGMENTS)
		segment_close(&segments->cache->segment);
	schedule_expiry(segments);
}

void segment_review(struct segment *segment)
{
	if (segment->use == SEGMENT_SLAB)
		heap_set_offered(segment, segment_users_are_known(segment));
	else if (segment->use == SEGMENT_CACHED && !segment_users_are_known(segment))
		segment_close(segment);
	else if (segment->use == SEGMENT_CLOSING)
		continue_closing(segment);
}
