#include "daemon/memory/segments.h"

#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/work/id.h"
#include "daemon/memory/lease.h"

/* Longer than a client keeps an idle mapping, so that few leases need recalling. */
#define CACHE_MS 4000
#define CACHE_MAX_SEGMENTS 256
/* Past every real address, so that no dormant segment seems to overlap another segment. */
#define FIRST_DORMANT_ADDRESS (UINT64_C(1) << 62)

/* Freeing must not fail, so each segment is born with its job. */
struct owned_segment {
	struct segment segment;
	uint64_t charge;
	struct job release;
};

static struct owned_segment *owned(struct segment *segment)
{
	return CONTAINER_OF(segment, struct owned_segment, segment);
}

static int release_step(struct job *job, struct stream *stream UNUSED, struct error *error UNUSED)
{
	struct segment *segment = &CONTAINER_OF(job, struct owned_segment, release)->segment;

	if (segment->pinned_by)
		segment->pinned_by->ops->unpin(segment->pinned_by, segment->memory.address);
	if (segment->is_dormant)
		close(segment->memory.shared.fd);
	else if (segment->memory.device)
		segment->memory.device->ops->release(&segment->memory);
	return 0;
}

void segment_free(struct segment *segment)
{
	struct segments *segments = segment->heap->segments;

	segments->bytes_reserved -= owned(segment)->charge;
	segment->heap->quota->bytes_reserved -= owned(segment)->charge;
	segments->count--;
	if (segment->loan)
		segment->loan->on_returned(segment->loan);
	heap_untile(segment);
	free(owned(segment));
}

static void release_finish(struct job *job, struct error *failure UNUSED)
{
	struct segment *segment = &CONTAINER_OF(job, struct owned_segment, release)->segment;
	struct segments *segments = segment->heap->segments;

	segment_free(segment);
	segments->n_freeing--;
	segments->on_freed(segments);
}

static void continue_closing(struct segment *segment)
{
	struct segments *segments = segment->heap->segments;

	leases_recall(segment);
	if (segment->leases)
		return;

	if (segments->stopping && segment->retired && segment->heap->key.sharing == SHARING_IPC &&
	    !segment->loan)
		segment->memory.device = NULL;
	segment->use = SEGMENT_FREEING;
	segments->n_closing--;
	segments->n_freeing++;
	worker_submit(segments->worker, &owned(segment)->release);
}

static bool is_trusted(const struct segment *segment)
{
	return segment->n_suspects == 0 && !segment->retired;
}

/* Every change of use goes through here, which keeps the counts and lists that follow from it. */
void segment_set_use(struct segment *segment, enum segment_use use)
{
	struct segments *segments = segment->heap->segments;

	if (segment->use == SEGMENT_SLAB)
		segment->heap->slab_bytes -= owned(segment)->charge;
	if (segment->use == SEGMENT_CACHED) {
		DL_DELETE(segments->cache, segment);
		segments->n_cached--;
	}

	segment->use = use;
	heap_set_offered(segment, use == SEGMENT_SLAB && is_trusted(segment));
	if (use == SEGMENT_SLAB)
		segment->heap->slab_bytes += owned(segment)->charge;
	if (use == SEGMENT_CACHED) {
		DL_APPEND(segments->cache, segment);
		segments->n_cached++;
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

	wait_ms = MAX(segments->cache->cached_since_ms + CACHE_MS - now_ms(), 1);
	evtimer_add(segments->expiry, (&(struct timeval){ wait_ms / 1000, wait_ms % 1000 * 1000 }));
}

static void on_expiry(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct segments *segments = argument;

	while (segments->cache && now_ms() - segments->cache->cached_since_ms >= CACHE_MS)
		segment_close(segments->cache);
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

uint64_t segments_free_bytes(const struct heap *heap)
{
	return MIN(left_of(heap->segments->bytes_limit, heap->segments->bytes_reserved),
	           left_of(heap->segments->user_bytes_limit, heap->quota->bytes_reserved));
}

struct segment *segments_find_cached(struct segments *segments, const struct heap *heap,
                                     uint64_t min_bytes, uint64_t max_bytes)
{
	struct segment *segment = segments->cache;

	for (size_t i = 0; i < segments->n_cached; i++) {
		segment = segment->prev;
		if (segment->heap == heap && owned(segment)->charge >= min_bytes &&
		    owned(segment)->charge <= max_bytes)
			return segment;
	}
	return NULL;
}

void segments_close_cached(struct segments *segments)
{
	while (segments->cache)
		segment_close(segments->cache);
}

static int create(struct heap *heap, uint64_t n_bytes, struct segment **segmentp,
                  struct error *error)
{
	struct segments *segments = heap->segments;
	uint64_t charge = heap->key.borrowed ? 0 : n_bytes;
	struct owned_segment *segment;

	segment = calloc(1, sizeof(*segment));
	if (!segment)
		return error_no_memory(error);
	if (heap_tile(&segment->segment, n_bytes, error) < 0) {
		free(segment);
		return -1;
	}

	segment->segment.id = id_next();
	segment->segment.heap = heap;
	segment->segment.use = SEGMENT_WHOLE;
	segment->charge = charge;
	segment->release.step = release_step;
	segment->release.finish = release_finish;
	segments->bytes_reserved += charge;
	heap->quota->bytes_reserved += charge;
	segments->count++;
	*segmentp = &segment->segment;
	return 0;
}

int segment_new(struct heap *heap, uint64_t n_bytes, struct segment **segmentp, struct error *error)
{
	const struct segments *segments = heap->segments;
	uint64_t n_free = segments_free_bytes(heap);
	bool is_users = n_free < left_of(segments->bytes_limit, segments->bytes_reserved);

	if (!heap->key.borrowed && n_bytes > n_free)
		return error_set(
			error, ERROR_OUT_OF_MEMORY, "needs %s, but only %s of %s %s limit is free",
			text_size(n_bytes).chars, text_size(n_free).chars,
			is_users ? "your" : "the",
			text_size(is_users ? segments->user_bytes_limit : segments->bytes_limit)
				.chars);
	return create(heap, n_bytes, segmentp, error);
}

int segment_new_restored(struct heap *heap, uint64_t n_bytes, struct segment **segmentp,
                         struct error *error)
{
	if (create(heap, n_bytes, segmentp, error) < 0)
		return -1;

	heap_untile(*segmentp);
	(*segmentp)->use = SEGMENT_RESTORED;
	(*segmentp)->retired = true;
	return 0;
}

void segment_make_dormant(struct segment *segment, const struct memory_export *export)
{
	struct segments *segments = segment->heap->segments;

	segment->is_dormant = true;
	segment->memory = (struct memory){ segment->heap->device,
		                           FIRST_DORMANT_ADDRESS + segments->n_dormant_bytes, true,
		                           *export };
	segments->n_dormant_bytes += export->n_bytes;
}

int segment_import_dormant(struct segment *segment, struct error *error)
{
	struct device *gpu = segment->heap->device;

	if (segment->awakened.device)
		return 0;
	return gpu->ops->import(gpu, &segment->memory.shared, true, &segment->awakened, error);
}

void segment_awaken(struct segment *segment)
{
	if (segment->is_dormant)
		segment->memory.address = segment->awakened.address;
	segment->is_dormant = false;
}

int segment_pin(struct segment *segment, struct device *gpu, struct error *error)
{
	if (!segment->heap->key.pinned || atomic_exchange(&segment->pin_was_tried, true))
		return 0;
	if (gpu->ops->pin(gpu, segment->memory.address, segment->memory.shared.n_bytes, error) < 0)
		return -1;

	segment->pinned_by = gpu;
	return 0;
}

struct range *segment_borrow(struct segment *segment, struct loan *loan)
{
	segment_set_use(segment, SEGMENT_EXCLUSIVE);
	segment->loan = loan;
	segment->ranges->taken = true;
	return segment->ranges;
}

void segment_on_empty(struct segment *segment)
{
	struct segments *segments = segment->heap->segments;

	if (segment->use == SEGMENT_EXCLUSIVE || !is_trusted(segment) || segments->stopping) {
		segment_close(segment);
		return;
	}

	segment_set_use(segment, SEGMENT_CACHED);
	segment->cached_since_ms = now_ms();
	if (segments->n_cached > CACHE_MAX_SEGMENTS)
		segment_close(segments->cache);
	schedule_expiry(segments);
}

void segment_review(struct segment *segment)
{
	if (segment->use == SEGMENT_SLAB)
		heap_set_offered(segment, is_trusted(segment));
	else if (segment->use == SEGMENT_CACHED && !is_trusted(segment))
		segment_close(segment);
	else if (segment->use == SEGMENT_CLOSING)
		continue_closing(segment);
}
