/*
 * All unfinished work is in one list, in the order queued. A wait runs what it names and what that
 * must follow, and no more, so that a missing wait shows as wrong data.
 */
#include "tests/standin/stream.h"

#include <utlist.h>

#include "tests/standin/capture.h"
#include "tests/standin/counts.h"
#include "tests/standin/range.h"
#include "tests/support/random.h"

/* How often a waiter looks at memory that another process may write. */
#define POLL_MICROSECONDS 50

struct CUstream_st {
	struct object object;
	bool joins_legacy_stream;
};

/* Stands for the work up to @ticket, on one stream or on all of the context's. */
struct CUevent_st {
	struct object object;
	bool whole_context;
	CUstream stream; /* only ever compared: it may be gone */
	uint64_t ticket;
	uint64_t capture_number; /* of the capture in which it was last recorded, or 0 */
};

static struct work *pending;
static uint64_t last_ticket;

/* These outlive their threads, as the work on them may. */
static CUstream per_thread_stream(void)
{
	static struct CUstream_st streams[1024];
	static _Thread_local CUstream mine;
	static size_t n_streams;

	if (!mine) {
		if (n_streams == ARRAY_SIZE(streams))
			standin_abort("too many threads have used a stream of their own");
		mine = &streams[n_streams++];
		mine->joins_legacy_stream = true;
	}
	return mine;
}

static CUstream canonical(CUstream stream)
{
	if (stream == CU_STREAM_PER_THREAD)
		return per_thread_stream();
	return stream == CU_STREAM_LEGACY ? NULL : stream;
}

/* NULL if there is no such stream. */
static CUcontext context_of(CUstream stream)
{
	if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
		return context_current();
	return object_is(stream, OBJECT_STREAM) ? stream->object.context : NULL;
}

struct queue stream_resolve(CUstream stream)
{
	return (struct queue){ context_of(stream), canonical(stream) };
}

bool queue_joins_legacy_stream(struct queue queue)
{
	return queue.stream->joins_legacy_stream;
}

bool stream_is_usable(CUstream stream)
{
	return context_of(stream) == context_current();
}

static bool must_follow(const struct work *work, const struct work *earlier)
{
	if (work->context != earlier->context)
		return false;
	if (work->stream == earlier->stream)
		return true;
	if (work->graph_number && work->graph_number == earlier->graph_number)
		return true;
	if (work->stream && earlier->stream)
		return false;
	return (work->stream ? work->stream : earlier->stream)->joins_legacy_stream;
}

/* The link to the first work that @work must follow, or to @work itself if it is free to go. */
static struct work **first_obstacle(const struct work *work)
{
	struct work **link = &pending;

	while (*link != work && !must_follow(work, *link))
		link = &(*link)->next;
	return link;
}

enum progress {
	PROGRESS_MADE,
	PROGRESS_HELD,
	PROGRESS_WAITS_ON_MEMORY,
};

/* Runs one piece of work: @work, or else something that it waits for. */
static enum progress advance(struct work *work)
{
	struct work **link;

	while (*(link = first_obstacle(work)) != work)
		work = *link;
	if (work->held)
		return PROGRESS_HELD;
	if (!sticky_result && work->is_ready && !work->is_ready(work))
		return PROGRESS_WAITS_ON_MEMORY;

	*link = work->next;
	if (!sticky_result && work->run)
		work->run(work);
	for (size_t i = 0; i < ARRAY_SIZE(work->blocks); i++)
		block_end_use(work->blocks[i]);
	free(work);
	return PROGRESS_MADE;
}

static void run_all_that_can(void)
{
	for (struct work *work = pending; work;)
		work = advance(work) == PROGRESS_MADE ? pending : work->next;
}

static struct work *first_awaited(const struct CUevent_st *event)
{
	for (struct work *work = pending; work && work->ticket <= event->ticket; work = work->next)
		if (work->context == event->object.context &&
		    (event->whole_context || work->stream == event->stream))
			return work;
	return NULL;
}

/* Takes a copy: while this sleeps, another thread may record or destroy the event. */
static CUresult wait_for(struct CUevent_st event)
{
	for (struct work *work; (work = first_awaited(&event));) {
		enum progress progress = advance(work);

		if (progress == PROGRESS_HELD)
			standin_sleep();
		if (progress == PROGRESS_WAITS_ON_MEMORY)
			standin_pause(POLL_MICROSECONDS);
	}
	return sticky_result;
}

static void record(struct CUevent_st *event, bool whole_context, CUstream stream)
{
	event->whole_context = whole_context;
	event->stream = canonical(stream);
	event->ticket = last_ticket;
	event->capture_number = 0;
}

static CUresult finish(CUcontext context, bool whole_context, CUstream stream)
{
	struct CUevent_st now = { .object.context = context };

	record(&now, whole_context, stream);
	return wait_for(now);
}

CUresult stream_finish(CUstream stream)
{
	return finish(context_current(), false, stream);
}

static void count_work_ahead(const struct work *work)
{
	struct count *idle_starts = count_find("idle_starts");
	uint64_t n_ahead = 0;

	for (const struct work *other = pending; other; other = other->next)
		n_ahead += other->context == work->context && other->stream == work->stream;
	if (n_ahead == 0)
		count_set(idle_starts, idle_starts->n + 1);
	count_raise_peak("queued_peak", n_ahead + 1);
}

static void append(CUstream stream, struct work *work)
{
	work->context = context_of(stream);
	work->stream = canonical(stream);
	count_work_ahead(work);
	work->ticket = ++last_ticket;
	for (size_t i = 0; i < ARRAY_SIZE(work->blocks); i++) {
		struct range *range = range_overlapping(work->addresses[i], 1);

		if (range && range->block)
			work->blocks[i] = block_begin_use(range->block);
	}
	LL_APPEND(pending, work);
}

CUresult stream_queue(CUstream stream, struct work *work)
{
	CUresult result = stream_is_usable(stream) ? captures_admit_stream(stream)
	                                           : CUDA_ERROR_INVALID_HANDLE;

	if (result != CUDA_SUCCESS)
		free(work);
	else if (capture_number(stream))
		capture_add(stream, work);
	else
		append(stream, work);
	return result;
}

static struct work *draw_work(void)
{
	static struct random random;
	struct work *work = pending;

	if (!random.state)
		random.state = settings.seed;
	if (random_between(&random, 0, 7) != 0)
		return NULL;
	while (work->next && random_between(&random, 0, 1))
		work = work->next;
	return work;
}

void streams_make_progress(void)
{
	struct work *work;

	if (settings.order == ORDER_EAGER)
		run_all_that_can();
	if (settings.order == ORDER_RANDOM)
		while (pending && (work = draw_work()))
			advance(work);
}

void standin_hold(void *stream)
{
	struct work *hold = standin_allocate(sizeof(*hold));

	standin_lock();
	if (!context_of(stream))
		standin_abort("cannot hold %p: no such stream, or no current context", stream);
	hold->held = true;
	append(stream, hold);
	standin_unlock();
}

void standin_release(void *stream)
{
	standin_lock();
	for (struct work *work = pending; work; work = work->next)
		if (work->stream == canonical(stream) &&
		    (!context_of(stream) || work->context == context_of(stream)))
			work->held = false;
	streams_make_progress();
	standin_wake();
	standin_unlock();
}

void standin_run_orphaned_work(void)
{
	standin_lock();
	if (!standin_is_forked())
		standin_abort("only a child that was forked after cuInit has orphaned work");
	for (struct work *work = pending; work; work = work->next)
		work->held = false;
	run_all_that_can();
	standin_unlock();
}

CUresult cuCtxSynchronize(void)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result = captures_admit_context_wait(context_current());

	return result == CUDA_SUCCESS ? finish(context_current(), true, NULL) : result;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	if (Flags & ~CU_STREAM_NON_BLOCKING)
		return CUDA_ERROR_INVALID_VALUE;
	*phStream = object_new(OBJECT_STREAM, sizeof(**phStream));
	(*phStream)->joins_legacy_stream = !Flags;
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	if (!object_is(hStream, OBJECT_STREAM))
		return CUDA_ERROR_INVALID_HANDLE;
	if (capture_number(hStream))
		return captures_admit_uncapturable(hStream);
	finish(hStream->object.context, false, hStream);
	object_free(hStream);
	return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
	DRIVER_CALL(NEEDS_INIT);

	if (!context_of(hStream))
		return (uintptr_t)hStream <= (uintptr_t)CU_STREAM_PER_THREAD
		               ? CUDA_ERROR_INVALID_CONTEXT
		               : CUDA_ERROR_INVALID_HANDLE;
	*pctx = context_of(hStream);
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result;

	if (!stream_is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;
	result = captures_admit_uncapturable(hStream);
	if (result == CUDA_SUCCESS)
		result = captures_admit_unsafe_call();
	return result == CUDA_SUCCESS ? stream_finish(hStream) : result;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	if (Flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
		return CUDA_ERROR_INVALID_VALUE;
	*phEvent = object_new(OBJECT_EVENT, sizeof(**phEvent));
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	if (!object_is(hEvent, OBJECT_EVENT))
		return CUDA_ERROR_INVALID_HANDLE;
	object_free(hEvent);
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result;

	if (!object_is(hEvent, OBJECT_EVENT) || hEvent->object.context != context_current() ||
	    !stream_is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;
	result = captures_admit_stream(hStream);
	if (result != CUDA_SUCCESS)
		return result;

	record(hEvent, false, hStream);
	hEvent->capture_number = capture_number(hStream);
	return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result;

	if (!object_is(hEvent, OBJECT_EVENT) || hEvent->object.context != hCtx)
		return CUDA_ERROR_INVALID_HANDLE;
	result = captures_admit_context_wait(hCtx);
	if (result == CUDA_SUCCESS)
		record(hEvent, true, NULL);
	return result;
}

static CUresult admit_wait(CUevent event)
{
	CUresult result;

	if (!object_is(event, OBJECT_EVENT))
		return CUDA_ERROR_INVALID_HANDLE;
	result = captures_admit_event_wait(event->capture_number);
	return result == CUDA_SUCCESS ? captures_admit_unsafe_call() : result;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result = admit_wait(hEvent);

	return result == CUDA_SUCCESS ? wait_for(*hEvent) : result;
}

/* Each query runs one piece of work, so a caller that takes "not ready" for done finds old data. */
CUresult cuEventQuery(CUevent hEvent)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result = admit_wait(hEvent);
	struct work *work = result == CUDA_SUCCESS ? first_awaited(hEvent) : NULL;

	if (!work)
		return result == CUDA_SUCCESS ? sticky_result : result;
	advance(work);
	return CUDA_ERROR_NOT_READY;
}
