/*
 * All unfinished work is in one list, in the order queued. A wait runs what it names and what that
 * must follow, and no more, so that a missing wait shows as wrong data.
 */
#include "tests/standin/stream.h"

#include <utlist.h>

#include "tests/support/random.h"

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
};

static struct work *pending;
static uint64_t last_ticket;

static CUstream canonical(CUstream stream)
{
	return stream == CU_STREAM_LEGACY ? NULL : stream;
}

static bool is_usable(CUstream stream)
{
	return !canonical(stream) ||
	       (object_is(stream, OBJECT_STREAM) && stream->object.context == context_current());
}

static bool must_follow(const struct work *work, const struct work *earlier)
{
	if (work->context != earlier->context)
		return false;
	if (work->stream == earlier->stream)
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

/* Runs one piece of work: @work, or else something that it waits for. */
static void advance(struct work *work)
{
	struct work **link;

	while (*(link = first_obstacle(work)) != work)
		work = *link;

	*link = work->next;
	if (!sticky_result)
		work->run(work);
	free(work);
}

static struct work *first_awaited(const struct CUevent_st *event)
{
	for (struct work *work = pending; work && work->ticket <= event->ticket; work = work->next)
		if (work->context == event->object.context &&
		    (event->whole_context || work->stream == event->stream))
			return work;
	return NULL;
}

static CUresult wait_for(const struct CUevent_st *event)
{
	for (struct work *work; (work = first_awaited(event));)
		advance(work);
	return sticky_result;
}

static void record(struct CUevent_st *event, bool whole_context, CUstream stream)
{
	event->whole_context = whole_context;
	event->stream = canonical(stream);
	event->ticket = last_ticket;
}

static CUresult finish(CUcontext context, bool whole_context, CUstream stream)
{
	struct CUevent_st now = { .object.context = context };

	record(&now, whole_context, stream);
	return wait_for(&now);
}

CUresult stream_finish(CUstream stream)
{
	return finish(context_current(), false, stream);
}

CUresult stream_queue(CUstream stream, struct work *work, void (*run)(struct work *work))
{
	if (!is_usable(stream)) {
		free(work);
		return CUDA_ERROR_INVALID_HANDLE;
	}

	work->run = run;
	work->context = context_current();
	work->stream = canonical(stream);
	work->ticket = ++last_ticket;
	LL_APPEND(pending, work);
	return CUDA_SUCCESS;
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
	while (pending && settings.order != ORDER_LATE) {
		struct work *work = settings.order == ORDER_EAGER ? pending : draw_work();

		if (!work)
			break;
		advance(work);
	}
}

CUresult cuCtxSynchronize(void)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return finish(context_current(), true, NULL);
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
	finish(hStream->object.context, false, hStream);
	object_free(hStream);
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return is_usable(hStream) ? stream_finish(hStream) : CUDA_ERROR_INVALID_HANDLE;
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

	if (!object_is(hEvent, OBJECT_EVENT) || hEvent->object.context != context_current() ||
	    !is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;
	record(hEvent, false, hStream);
	return CUDA_SUCCESS;
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	if (!object_is(hEvent, OBJECT_EVENT) || hEvent->object.context != hCtx)
		return CUDA_ERROR_INVALID_HANDLE;
	record(hEvent, true, NULL);
	return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	return object_is(hEvent, OBJECT_EVENT) ? wait_for(hEvent) : CUDA_ERROR_INVALID_HANDLE;
}
