#include "tests/standin/capture.h"

#include <utlist.h>

#include "tests/standin/graph.h"

struct thread {
	uint64_t number; /* 0 until it begins a capture */
	CUstreamCaptureMode mode;
};

struct capture {
	struct object object;
	struct capture *next;
	uint64_t number;
	struct queue queue;
	CUstreamCaptureMode mode;
	uint64_t thread_number;
	bool invalidated;
	struct work *nodes;
};

static struct capture *captures;
static uint64_t last_number;
static _Thread_local struct thread this_thread = { .mode = CU_STREAM_CAPTURE_MODE_GLOBAL };

static bool is_mode(CUstreamCaptureMode mode)
{
	return mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
	       mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL ||
	       mode == CU_STREAM_CAPTURE_MODE_RELAXED;
}

static struct capture *capture_on(CUstream stream)
{
	struct queue queue = stream_resolve(stream);
	struct capture *capture;

	LL_FOREACH(captures, capture)
	if (capture->queue.context == queue.context && capture->queue.stream == queue.stream)
		break;
	return capture;
}

static CUresult invalidate(struct capture *capture, CUresult result)
{
	capture->invalidated = true;
	return result;
}

static bool forbids_unsafe_calls(const struct capture *capture)
{
	if (this_thread.mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;
	if (capture->thread_number == this_thread.number)
		return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
	return this_thread.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
	       capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* Whether work on @stream would have to follow the captured work, as the legacy stream's does. */
static bool is_implicitly_joined(const struct capture *capture, CUstream stream)
{
	struct queue queue = stream_resolve(stream);

	return !queue.stream && queue.context == capture->queue.context &&
	       queue_joins_legacy_stream(capture->queue);
}

CUresult captures_admit_unsafe_call(void)
{
	CUresult result = CUDA_SUCCESS;

	for (struct capture *capture = captures; capture; capture = capture->next)
		if (forbids_unsafe_calls(capture))
			result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return result;
}

CUresult captures_admit_context_wait(CUcontext context)
{
	CUresult result = CUDA_SUCCESS;

	for (struct capture *capture = captures; capture; capture = capture->next)
		if (capture->queue.context == context)
			result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return result;
}

CUresult captures_admit_stream(CUstream stream)
{
	struct capture *own = capture_on(stream);
	CUresult result = CUDA_SUCCESS;

	if (own && own->invalidated)
		return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	for (struct capture *capture = captures; capture; capture = capture->next)
		if (is_implicitly_joined(capture, stream))
			result = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	return result;
}

CUresult captures_admit_uncapturable(CUstream stream)
{
	struct capture *capture = capture_on(stream);

	return capture ? invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
	               : captures_admit_stream(stream);
}

CUresult captures_admit_event_wait(uint64_t number)
{
	struct capture *capture;

	LL_SEARCH_SCALAR(captures, capture, number, number);
	if (capture)
		return invalidate(capture, CUDA_ERROR_CAPTURED_EVENT);
	return number ? CUDA_ERROR_CAPTURED_EVENT : CUDA_SUCCESS;
}

uint64_t capture_number(CUstream stream)
{
	struct capture *capture = capture_on(stream);

	return capture ? capture->number : 0;
}

void capture_add(CUstream stream, struct work *work)
{
	struct capture *capture = capture_on(stream);

	LL_APPEND(capture->nodes, work);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	DRIVER_CALL(NEEDS_INIT);
	CUstreamCaptureMode before = this_thread.mode;

	if (!mode || !is_mode(*mode))
		return CUDA_ERROR_INVALID_VALUE;
	this_thread.mode = *mode;
	*mode = before;
	return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct capture *capture;

	if (!stream_resolve(hStream).context)
		return CUDA_ERROR_INVALID_HANDLE;
	LL_FOREACH(captures, capture)
	if (is_implicitly_joined(capture, hStream))
		return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;

	capture = capture_on(hStream);
	if (!capture)
		*captureStatus = CU_STREAM_CAPTURE_STATUS_NONE;
	else if (capture->invalidated)
		*captureStatus = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
	else
		*captureStatus = CU_STREAM_CAPTURE_STATUS_ACTIVE;
	return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct capture *capture;

	if (!is_mode(mode))
		return CUDA_ERROR_INVALID_VALUE;
	if (!stream_is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;
	if (!stream_resolve(hStream).stream)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (capture_on(hStream))
		return CUDA_ERROR_ILLEGAL_STATE;

	if (!this_thread.number)
		this_thread.number = ++last_number;
	capture = object_new(OBJECT_CAPTURE, sizeof(*capture));
	capture->number = ++last_number;
	capture->queue = stream_resolve(hStream);
	capture->mode = mode;
	capture->thread_number = this_thread.number;
	LL_PREPEND(captures, capture);
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct capture *capture;

	*phGraph = NULL;
	if (!stream_is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;
	capture = capture_on(hStream);
	if (!capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
	    capture->thread_number != this_thread.number)
		return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);

	if (capture->invalidated)
		graph_free_nodes(capture->nodes);
	else
		*phGraph = graph_new(capture->nodes);
	LL_DELETE(captures, capture);
	object_free(capture);
	return *phGraph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
