/* Queued work, and when it runs. */
#pragma once

#include "tests/standin/standin.h"

/* The start of one piece of work, which comes from standin_allocate() and is freed once run. */
struct work {
	struct work *next;
	void (*run)(struct work *work); /* NULL for a hold */
	bool held;
	CUcontext context;
	CUstream stream; /* NULL for the context's legacy stream */
	uint64_t ticket; /* rises with everything queued in this process */
};

/* Whether @stream, which may be anything, is one of the current context's. */
bool stream_is_usable(CUstream stream);
/* Takes @work, even if it refuses the stream. */
CUresult stream_queue(CUstream stream, struct work *work, void (*run)(struct work *work));
/* Runs all that is queued on a valid stream, and returns any fatal error. */
CUresult stream_finish(CUstream stream);

/* Runs as much as STANDIN_ORDER lets run while nobody waits. */
void streams_make_progress(void);
