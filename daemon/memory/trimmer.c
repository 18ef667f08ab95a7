#include "daemon/memory/trimmer.h"

#include <stdlib.h>

#include "daemon/memory/lease.h"

/* So much may be free, beside a quarter of what is used, before a round starts. */
#define SLACK_BYTES (48 * MIB)
#define STEP_BYTES (32 * MIB)
#define SEGMENTS_PER_TURN 256
#define HOLES_PER_JOB 1024

struct trimming {
	struct trimmer *trimmer;
	struct segment *segment;
	struct job job;
	uint64_t n_gained_bytes;
	bool has_more; /* holes than this job has room for */
	size_t n_holes;
	struct hole holes[HOLES_PER_JOB];
};

static bool has_excess(const struct trimmer *trimmer, uint64_t n_excused_bytes)
{
	const struct segments *segments = trimmer->segments;
	uint64_t n_used = *trimmer->bytes_used;

	return segments->bytes_reserved - segments->n_cached_bytes >
	       n_used + n_used / 4 + SLACK_BYTES + n_excused_bytes;
}

static int discard_step(struct job *job, struct stream *stream UNUSED, struct error *error UNUSED)
{
	struct trimming *trimming = CONTAINER_OF(job, struct trimming, job);
	struct hole *hole = &trimming->holes[trimming->n_holes - 1];
	const struct memory *memory = &trimming->segment->memory;
	/* Steps end between huge pages, so that none is split for nothing. */
	uint64_t n_bytes = MIN(hole->n_bytes, STEP_BYTES - hole->offset % STEP_BYTES);

	memory->device->ops->discard(memory, hole->offset, n_bytes);
	hole->offset += n_bytes;
	hole->n_bytes -= n_bytes;
	trimming->n_holes -= hole->n_bytes == 0;
	return trimming->n_holes > 0;
}

static void continue_round(struct trimmer *trimmer);
static void trim(struct trimmer *trimmer, struct segment *segment);

static void discard_finish(struct job *job, struct error *failure UNUSED)
{
	struct trimming *trimming = CONTAINER_OF(job, struct trimming, job);
	struct trimmer *trimmer = trimming->trimmer;
	struct segment *segment = trimming->segment;
	bool has_more = trimming->has_more;

	segment_refund_discarded(segment, trimming->n_gained_bytes);
	free(trimming);
	trimmer->trimming = NULL;
	if (has_more && !trimmer->segments->stopping && segment_users_are_known(segment))
		trim(trimmer, segment);
	segment_release(segment);
	continue_round(trimmer);
	trimmer->segments->on_freed(trimmer->segments);
}

/* Starts nothing if there is nothing to gain, or no memory. */
static void trim(struct trimmer *trimmer, struct segment *segment)
{
	struct trimming *trimming = segment->discardable ? calloc(1, sizeof(*trimming)) : NULL;

	if (!trimming)
		return;

	segment_set_use(segment, SEGMENT_ONE_TIME);
	segment_hold(segment);
	while (segment->discardable && trimming->n_holes < HOLES_PER_JOB)
		trimming->holes[trimming->n_holes++] = heap_discard(segment->discardable,
		                                                    &trimming->n_gained_bytes);
	trimming->has_more = segment->discardable != NULL;
	trimming->trimmer = trimmer;
	trimming->segment = segment;
	trimming->job.step = discard_step;
	trimming->job.finish = discard_finish;
	trimmer->trimming = trimming;
	worker_submit(trimmer->segments->worker, &trimming->job);
}

/* One with nothing taken is being made, cached or freed. */
bool trimmer_would_trim(const struct segment *segment, uint64_t n_taken_bytes)
{
	return n_taken_bytes > 0 && segment_can_discard(segment) &&
	       segment_charge(segment) > n_taken_bytes + n_taken_bytes / 4;
}

static void set_timer(struct trimmer *trimmer, int64_t wait_ms)
{
	evtimer_add(trimmer->timer, (&(struct timeval){ wait_ms / 1000, wait_ms % 1000 * 1000 }));
}

static void end_round(struct trimmer *trimmer)
{
	table_cursor_deinit(&trimmer->cursor);
	trimmer->is_urgent = false;
	/* No event says that a mapping in doubt has gone, so a later round must look again. */
	if (trimmer->owes_round || trimmer->n_doubted_bytes + trimmer->n_last_doubted_bytes > 0)
		trimmer_review(trimmer);
	trimmer->n_last_doubted_bytes = trimmer->n_doubted_bytes;
}

/* A trimmed slab gives out no more ranges, so one is trimmed only for an excess that can be cut. */
static void consider(struct trimmer *trimmer, struct segment *segment)
{
	if (!segment_prove_users(segment))
		trimmer->n_doubted_bytes += segment_charge(segment) - segment->n_taken_bytes;
	else if (trimmer->is_urgent || segment->use != SEGMENT_SLAB ||
	         has_excess(trimmer, trimmer->n_last_doubted_bytes))
		trim(trimmer, segment);
}

static void continue_round(struct trimmer *trimmer)
{
	for (int i = 0; i < SEGMENTS_PER_TURN && !trimmer->trimming; i++) {
		struct segment *segment = segment_of_link(table_cursor_take(&trimmer->cursor));

		if (!segment || trimmer->segments->stopping ||
		    !(trimmer->is_urgent || has_excess(trimmer, 0))) {
			end_round(trimmer);
			return;
		}
		if (trimmer_would_trim(segment, segment->n_taken_bytes))
			consider(trimmer, segment);
	}
	if (!trimmer->trimming)
		set_timer(trimmer, 0);
}

static void begin_round(struct trimmer *trimmer)
{
	table_cursor_deinit(&trimmer->cursor);
	table_cursor_init(&trimmer->cursor, &trimmer->segments->all);
	trimmer->owes_round = false;
	trimmer->n_doubted_bytes = 0;
}

static void on_timer(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct trimmer *trimmer = argument;

	if (!trimmer_is_busy(trimmer))
		begin_round(trimmer);
	continue_round(trimmer);
}

void trimmer_review(struct trimmer *trimmer)
{
	if (trimmer->segments->stopping || !has_excess(trimmer, 0))
		return;
	if (trimmer_is_busy(trimmer))
		trimmer->owes_round = true;
	else if (!evtimer_pending(trimmer->timer, NULL))
		set_timer(trimmer, SEGMENT_CACHE_MS);
}

void trimmer_hurry(struct trimmer *trimmer)
{
	begin_round(trimmer);
	trimmer->is_urgent = true;
	continue_round(trimmer);
}

bool trimmer_is_busy(const struct trimmer *trimmer)
{
	return trimmer->cursor.table != NULL;
}

int trimmer_init(struct trimmer *trimmer, struct event_base *base, struct segments *segments,
                 const uint64_t *bytes_used, struct error *error)
{
	*trimmer = (struct trimmer){ .segments = segments,
		                     .bytes_used = bytes_used,
		                     .timer = evtimer_new(base, on_timer, trimmer) };
	return trimmer->timer ? 0 : error_no_memory(error);
}

void trimmer_deinit(struct trimmer *trimmer)
{
	table_cursor_deinit(&trimmer->cursor);
	if (trimmer->timer)
		event_free(trimmer->timer);
}
