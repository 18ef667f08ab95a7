/* Stream capture: which streams are capturing, and which calls that forbids. */
#pragma once

#include "tests/standin/stream.h"

/*
 * Each of these returns CUDA_SUCCESS if no capture is in the way. Otherwise it invalidates those
 * that are, and returns the error for the call.
 */

/* For a call that CUDA counts as potentially unsafe, which the calling thread's mode may allow. */
CUresult captures_admit_unsafe_call(void);
/* For a wait on all of a context's work. */
CUresult captures_admit_context_wait(CUcontext context);
/* For queueing on a valid stream: the legacy stream cannot be used beside a blocking capture. */
CUresult captures_admit_stream(CUstream stream);
/* For a use of a valid stream that no graph can hold, such as a wait for it. */
CUresult captures_admit_uncapturable(CUstream stream);
/* For a wait on an event that was last recorded in capture @number, where 0 is none. */
CUresult captures_admit_event_wait(uint64_t number);

/* The number of the capture on a valid stream, or 0. Numbers are never used twice. */
uint64_t capture_number(CUstream stream);
/* Takes @work for the graph of a stream that is capturing. */
void capture_add(CUstream stream, struct work *work);
