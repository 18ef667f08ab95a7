#include "daemon/memory/allocator.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "daemon/memory/cgroup.h"
#include "src/copy/execute.h"

/* Storages up to this size share slabs. Rounding a larger one to 2 MiB wastes at most a fifth. */
#define SMALL_MAX_BYTES (8 * MIB)
#define SLAB_MAX_BYTES (64 * MIB)
/* The classes of size: counters and scalars, then biases and the like, then weights. */
#define TINY_MAX_BYTES KIB
#define MEDIUM_MAX_BYTES (256 * KIB)
/* Where a segment cannot be cut, storages that are made together share at most this much. */
#define UNCUT_PACK_BYTES (256 * MIB)
/* Zeroing this much takes less time than handing it to the worker. */
#define INLINE_ZERO_BYTES (256 * KIB)
#define HOST_STEP_BYTES (32 * MIB)
#define GPU_STEP_BYTES GIB
/* How long an allocation waits for clients to return recalled leases. */
#define PATIENCE_MS 1000
/* How long it waits for chores that may free memory. Under load, some chore is always pending. */
#define CHORES_PATIENCE_MS 5000

static enum segment_use use_for(const struct allocation *allocation)
{
	if (allocation->exclusive || heap_admits_others(allocation->heap))
		return SEGMENT_ONE_TIME;
	return allocation->in_parts || allocation->n_bytes <= SMALL_MAX_BYTES ? SEGMENT_SLAB
	                                                                      : SEGMENT_WHOLE;
}

static uint64_t min_segment_bytes(const struct allocation *allocation)
{
	const struct device *device = allocation->heap->device;

	return align_up(allocation->n_bytes,
	                use_for(allocation) == SEGMENT_ONE_TIME && device->page_bytes
	                        ? device->page_bytes
	                        : device->granularity);
}

/*
 * Slabs grow with their heap: a few tensors cost little memory, and many cost few mappings. A large
 * batch gets no spare room, which the next would not fit, and the trimmer would only take back.
 */
static uint64_t segment_bytes(const struct allocation *allocation)
{
	const struct heap *heap = allocation->heap;
	uint64_t n_free = segments_free_bytes(heap);
	uint64_t n_bytes = MIN(MIN(heap->slab_bytes / 4, SLAB_MAX_BYTES), n_free / 2);

	if (use_for(allocation) != SEGMENT_SLAB || allocation->n_bytes > SMALL_MAX_BYTES ||
	    allocation->waiting_since_ms)
		return min_segment_bytes(allocation);
	return MAX(n_bytes & ~(heap->device->granularity - 1), min_segment_bytes(allocation));
}

/* Commits or zeroes the next part of @n_bytes at @address, as a job's step. */
static int prepare_step(struct allocation *allocation, struct stream *stream, bool is_new,
                        uintptr_t address, uint64_t n_bytes, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	uint64_t n_step = MIN(n_bytes - allocation->n_prepared,
	                      device_is_host(stream->device) ? HOST_STEP_BYTES : GPU_STEP_BYTES);
	int r = (is_new ? ops->commit : ops->zero)(stream, address + allocation->n_prepared, n_step,
	                                           error);

	if (r < 0)
		return execute_wait(stream, r, error);

	allocation->n_prepared += n_step;
	return allocation->n_prepared < n_bytes ? JOB_QUEUED : execute_wait(stream, 0, error);
}

static int zero_step(struct job *job, struct stream *stream, struct error *error)
{
	struct allocation *allocation = CONTAINER_OF(job, struct allocation, job);

	return prepare_step(allocation, stream, false, range_address(allocation->range),
	                    allocation->n_bytes, error);
}

static void zero_finish(struct job *job, struct error *failure)
{
	struct allocation *allocation = CONTAINER_OF(job, struct allocation, job);

	if (failure)
		allocator_release(allocation->range, allocation->n_bytes);
	allocation->done(allocation, failure);
}

static void submit(struct allocation *allocation, __typeof__(allocation->job.step) step,
                   __typeof__(allocation->job.finish) finish)
{
	allocation->n_prepared = 0;
	allocation->job.step = step;
	allocation->job.finish = finish;
	worker_submit(allocation->heap->segments->worker, &allocation->job);
}

static void review_excess(struct allocator *allocator)
{
	if (allocator->device->page_bytes > 0)
		trimmer_review(&allocator->trimmer);
}

/* Ends an allocation with the start of a gap. */
static void take(struct allocation *allocation, struct gap *gap, bool is_zero)
{
	allocation->range = heap_take(gap, allocation->n_bytes);
	allocator_of(allocation->heap)->bytes_used += allocation->n_bytes;
	/* A cached segment may be larger than what it now serves. */
	review_excess(allocator_of(allocation->heap));
	if (allocation->zeroed && !is_zero) {
		if (!device_is_host(allocation->heap->device) ||
		    allocation->n_bytes > INLINE_ZERO_BYTES) {
			submit(allocation, zero_step, zero_finish);
			return;
		}
		memset((void *)range_address(allocation->range), 0, allocation->n_bytes);
	}
	allocation->done(allocation, NULL);
}

/* The worker always finishes freeing. A client may never return a lease. */
static bool is_worth_waiting(const struct allocation *allocation)
{
	const struct allocator *allocator = allocator_of(allocation->heap);
	int64_t waited_ms = now_ms() - allocation->waiting_since_ms;

	return allocator->segments.n_freeing > 0 || trimmer_is_busy(&allocator->trimmer) ||
	       (allocator->segments.n_closing > 0 && waited_ms < PATIENCE_MS) ||
	       (allocator->chores && chores_are_pending(allocator->chores) &&
	        waited_ms < CHORES_PATIENCE_MS);
}

/* Nothing says that the chores are over, and most are within a millisecond. */
static void plan_next_try(struct allocator *allocator, int64_t waited_ms)
{
	int64_t pause_ms = MIN(1 + waited_ms / 2, PATIENCE_MS / 4);

	if (!evtimer_pending(allocator->patience, NULL))
		evtimer_add(allocator->patience, &(struct timeval){ .tv_usec = pause_ms * 1000 });
}

static void try_once(struct allocation *allocation);

static bool can_reclaim(const struct allocator *allocator)
{
	return allocator->reclaimer && allocator->reclaimer->is_of_use(allocator->reclaimer);
}

static void reclaim_or_fail(struct allocation *allocation, const struct error *failure)
{
	struct allocator *allocator = allocator_of(allocation->heap);

	if (failure != &allocation->job.error)
		allocation->job.error = *failure;
	if (failure->code == ERROR_OUT_OF_MEMORY && can_reclaim(allocator))
		allocator->reclaimer->make_room(allocator->reclaimer, allocation);
	else
		allocation_give_up(allocation);
}

/* Before memory is refused, all that is free is given up, and each refund is another chance. */
static void wait_or_fail(struct allocation *allocation, struct error *failure)
{
	struct allocator *allocator = allocator_of(allocation->heap);
	bool is_first_try = allocation->waiting_since_ms == 0;

	if ((failure->code != ERROR_OUT_OF_MEMORY && failure->code != ERROR_LIMIT) ||
	    allocation->n_bytes >
	            MIN(allocator->segments.bytes_limit, allocator->segments.user_bytes_limit)) {
		allocation->done(allocation, failure);
		return;
	}

	if (is_first_try)
		allocation->waiting_since_ms = now_ms();
	segments_close_cached(&allocator->segments);
	if (!trimmer_is_busy(&allocator->trimmer) &&
	    (is_first_try || !is_worth_waiting(allocation)) && allocation->n_hurries++ < 2)
		trimmer_hurry(&allocator->trimmer);
	if (is_worth_waiting(allocation)) {
		DL_APPEND(allocator->waiting, allocation);
		plan_next_try(allocator, now_ms() - allocation->waiting_since_ms);
	} else if (is_first_try) {
		/* A slab may have failed where one of the least size would not. */
		try_once(allocation);
	} else {
		if (allocator->trimmer.n_last_doubted_bytes > 0)
			error_append(
				failure,
				"; %s is free, but stays reserved until it is unmapped by "
				"processes that mapped it under an earlier daemon or connection",
				text_size(allocator->trimmer.n_last_doubted_bytes).chars);
		reclaim_or_fail(allocation, failure);
	}
}

static uint64_t count_free(struct device *device)
{
	uint64_t n_free = device->ops->count_free ? device->ops->count_free(device) : 0;
	uint64_t n_allowed = device_is_host(device) ? cgroup_memory_free() : UINT64_MAX;

	return MIN(n_free, n_allowed);
}

static int allocate_segment(struct allocation *allocation, struct device *device,
                            struct error *error)
{
	struct segment *segment = allocation->segment;
	uint64_t n_free = allocation->n_headroom_bytes > 0 ? count_free(device) : UINT64_MAX;

	if (n_free < segment->n_bytes + allocation->n_headroom_bytes) {
		allocation->n_device_free = n_free;
		return error_set(error, ERROR_OUT_OF_MEMORY,
		                 "needs %s, and other programs would have less than %s left",
		                 text_size(segment->n_bytes).chars,
		                 text_size(allocation->n_headroom_bytes).chars);
	}
	if (device->ops->allocate(device, segment->n_bytes, segment->heap->key.sharing,
	                          &segment->memory, error) == 0)
		return 0;
	if (error->code == ERROR_OUT_OF_MEMORY)
		allocation->n_device_free = count_free(device);
	return -1;
}

static int grow_step(struct job *job, struct stream *stream, struct error *error)
{
	struct allocation *allocation = CONTAINER_OF(job, struct allocation, job);
	struct segment *segment = allocation->segment;
	struct device *pinner = allocator_of(segment->heap)->pinner;
	uint64_t n_bytes = segment->n_bytes;
	int r;

	if (!segment->memory.device && allocate_segment(allocation, stream->device, error) < 0)
		return -1;
	r = prepare_step(allocation, stream, true, segment->memory.address, n_bytes, error);
	return r != 0 || !pinner ? r : segment_pin(segment, pinner, error);
}

static void grow_finish(struct job *job, struct error *failure)
{
	struct allocation *allocation = CONTAINER_OF(job, struct allocation, job);
	struct segment *segment = allocation->segment;

	if (!failure) {
		segment_set_use(segment, use_for(allocation));
		take(allocation, segment->gaps, true);
	} else if (segment->memory.device) {
		segment_close(segment);
		allocation->done(allocation, failure);
	} else {
		segment_free(segment);
		wait_or_fail(allocation, failure);
	}
}

static struct gap *find_gap(const struct allocation *allocation)
{
	enum segment_use use = use_for(allocation);
	struct heap *heap = allocation->heap;
	struct gap *gap = use == SEGMENT_SLAB ? heap_find(heap, allocation->n_bytes) : NULL;
	uint64_t n_bytes = segment_bytes(allocation);
	struct segment *segment;

	if (gap || use == SEGMENT_ONE_TIME)
		return gap;

	segment = segments_find_cached(heap->segments, heap, allocation->n_bytes,
	                               n_bytes + n_bytes / 4);
	if (!segment)
		return NULL;
	segment_set_use(segment, use);
	return segment->gaps;
}

/* Many bytes stay together: scattered, one version of a model would pin the slabs of another. */
bool allocation_should_scatter(const struct allocation *allocation)
{
	return allocation->in_parts && !allocation->zeroed && allocation->n_bytes > 0 &&
	       allocation->n_bytes <= SMALL_MAX_BYTES &&
	       !heap_find(allocation->heap, allocation->n_bytes);
}

bool allocator_take_gap(struct heap *heap, uint64_t n_bytes, struct range *range)
{
	struct gap *gap = heap_find(heap, n_bytes);

	if (!gap)
		return false;

	*range = heap_take(gap, n_bytes);
	allocator_of(heap)->bytes_used += n_bytes;
	return true;
}

static void try_once(struct allocation *allocation)
{
	const struct allocator *allocator = allocator_of(allocation->heap);
	bool leaves_headroom = allocation->evicts_until_ms ||
	                       (!allocation->does_without_headroom && can_reclaim(allocator));
	struct error error;
	struct gap *gap;

	allocation->n_headroom_bytes = leaves_headroom ? allocator->n_headroom_bytes : 0;
	allocation->n_device_free = UINT64_MAX;
	allocation->range = (struct range){ &allocation->heap->null_segment, 0 };
	if (allocation->n_bytes == 0)
		allocation->done(allocation, NULL);
	else if ((gap = find_gap(allocation)))
		take(allocation, gap, false);
	else if (segment_new(allocation->heap, segment_bytes(allocation), &allocation->segment,
	                     &error) < 0)
		wait_or_fail(allocation, &error);
	else
		submit(allocation, grow_step, grow_finish);
}

void allocation_start(struct allocation *allocation)
{
	allocation->waiting_since_ms = allocation->n_hurries = allocation->n_plans = 0;
	allocation->does_without_headroom = false;
	try_once(allocation);
}

uint64_t allocation_count_needed(const struct allocation *allocation)
{
	return min_segment_bytes(allocation) +
	       align_up(allocation->n_later_bytes, allocation->heap->device->granularity);
}

bool allocation_would_take_gap(const struct allocation *allocation, const struct segment *segment,
                               uint64_t n_bytes)
{
	return segment->heap == allocation->heap && segment->use == SEGMENT_SLAB &&
	       use_for(allocation) == SEGMENT_SLAB && n_bytes >= allocation->n_bytes;
}

void allocation_retry(struct allocation *allocation)
{
	allocation->waiting_since_ms = allocation->n_hurries = 0;
	try_once(allocation);
}

void allocation_give_up(struct allocation *allocation)
{
	if (allocation->n_headroom_bytes == 0 || allocation->n_device_free == UINT64_MAX ||
	    allocation->evicts_until_ms) {
		allocation->done(allocation, &allocation->job.error);
		return;
	}
	allocation->does_without_headroom = true;
	try_once(allocation);
}

struct range allocation_take_part(struct allocation *allocation, uint64_t n_bytes)
{
	uint64_t n_padded = MIN(align_up(n_bytes, RANGE_ALIGNMENT), allocation->n_bytes);
	struct range part = allocation->range;

	allocation->range.offset += n_padded;
	allocation->n_bytes -= n_padded;
	allocator_of(allocation->heap)->bytes_used -= n_padded - n_bytes;
	return part;
}

void allocator_release(struct range range, uint64_t n_bytes)
{
	struct allocator *allocator;

	if (n_bytes == 0)
		return;
	if (range.segment->loan) {
		segment_close(range.segment);
		return;
	}

	allocator = allocator_of(range.segment->heap);
	allocator->bytes_used -= n_bytes;
	heap_give_back(range, n_bytes);
	segment_retire_if_empty(range.segment);
	review_excess(allocator);
}

void allocator_count_restored(struct range range, uint64_t n_bytes)
{
	allocator_of(range.segment->heap)->bytes_used += n_bytes;
}

/*
 * Where pages can be given back one by one, only what is smaller than a page needs keeping apart.
 */
unsigned allocator_size_class(const struct allocator *allocator, const struct heap_key *key,
                              uint64_t n_bytes)
{
	if (key->ownership.mode & 077 || n_bytes > MEDIUM_MAX_BYTES)
		return 0;
	if (n_bytes <= TINY_MAX_BYTES)
		return 1;
	return allocator->device->page_bytes > 0 && !key->pinned ? 0 : 2;
}

uint64_t allocator_pack_bytes(const struct allocator *allocator)
{
	return allocator->device->page_bytes > 0 ? LAYOUT_MAX_BYTES : UNCUT_PACK_BYTES;
}

static void retry_waiting(struct segments *segments)
{
	struct allocator *allocator = CONTAINER_OF(segments, struct allocator, segments);
	struct allocation *waiting = allocator->waiting;
	struct allocation *allocation;
	struct allocation *next;

	allocator->waiting = NULL;
	DL_FOREACH_SAFE(waiting, allocation, next)
		try_once(allocation);
}

static void on_patience(evutil_socket_t fd UNUSED, short events UNUSED, void *segments)
{
	retry_waiting(segments);
}

int allocator_get_heap(struct allocator *allocator, struct heap_key key, struct heap **heapp,
                       struct error *error)
{
	struct heap *heap;

	key.sharing = key.sharing ? key.sharing : allocator->sharing;
	heap = table_find(&allocator->heaps, &key, sizeof(key));
	if (key.pinned && !device_is_host(allocator->device))
		return error_set(error, ERROR_INVALID_ARGUMENT, "only host memory can be pinned");
	if (!(allocator->device->sharings & 1U << key.sharing))
		return error_set(error, ERROR_UNSUPPORTED, "this device cannot share memory by %s",
		                 sharing_name(key.sharing));

	if (!heap) {
		heap = calloc(1, sizeof(*heap));
		if (!heap)
			return error_no_memory(error);
		heap->key = key;
		heap->device = allocator->device;
		heap->segments = &allocator->segments;
		heap->null_segment.heap = heap;
		if (segments_get_quota(heap->segments, key.ownership.owner, &heap->quota, error) <
		            0 ||
		    table_add(&allocator->heaps, &heap->link, &heap->key, sizeof(key), error) < 0) {
			free(heap);
			return -1;
		}
	}
	*heapp = heap;
	return 0;
}

int allocator_new(struct event_base *base, struct device *device, struct worker *worker,
                  enum sharing sharing, uint64_t bytes_limit, struct allocator **allocatorp,
                  struct error *error)
{
	struct allocator *allocator = calloc(1, sizeof(*allocator));

	if (!allocator)
		return error_no_memory(error);

	allocator->device = device;
	allocator->sharing = sharing;
	allocator->segments.worker = worker;
	allocator->segments.bytes_limit = bytes_limit;
	allocator->segments.user_bytes_limit = UINT64_MAX;
	allocator->segments.on_freed = retry_waiting;
	allocator->patience = evtimer_new(base, on_patience, &allocator->segments);
	if (!allocator->patience || segments_init(&allocator->segments, base, error) < 0 ||
	    trimmer_init(&allocator->trimmer, base, &allocator->segments, &allocator->bytes_used,
	                 error) < 0) {
		allocator_free(allocator);
		return error_no_memory(error);
	}

	*allocatorp = allocator;
	return 0;
}

void allocator_stop(struct allocator *allocator)
{
	allocator->segments.stopping = true;
	segments_close_cached(&allocator->segments);
}

void allocator_free(struct allocator *allocator)
{
	struct heap *heap;

	if (!allocator)
		return;

	while ((heap = table_first(&allocator->heaps))) {
		table_remove(&allocator->heaps, &heap->link);
		free(heap);
	}
	if (allocator->patience)
		event_free(allocator->patience);
	trimmer_deinit(&allocator->trimmer);
	segments_deinit(&allocator->segments);
	free(allocator);
}
