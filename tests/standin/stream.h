/* Queued work, and when it runs. */
#pragma once

#include "tests/standin/standin.h"

/* Only together with a context does a default stream name one queue. */
struct queue {
	CUcontext context;
	CUstream stream; /* NULL for the context's legacy stream */
};

/* The start of one piece of work, which comes from standin_allocate() and is freed once run. */
struct work {
	struct work *next;
	size_t n_bytes;                      /* of the whole piece, which a graph copies */
	void (*run)(struct work *work);      /* NULL for a hold or a wait */
	bool (*is_ready)(struct work *work); /* for work that waits on memory, or NULL */
	uint64_t addresses[2];               /* in the memory that it uses, or 0 */
	struct block *blocks[2];             /* at those addresses, while it is queued */
	bool held;
	CUcontext context;
	CUstream stream;       /* NULL for the context's legacy stream */
	uint64_t ticket;       /* rises with everything queued in this process */
	uint64_t graph_number; /* of the executable graph that launched it, or 0 */
};

/* @stream may be anything. The context is NULL if there is no such stream. */
struct queue stream_resolve(CUstream stream);
/* Whether a queue other than the legacy stream's is a blocking one. */
bool queue_joins_legacy_stream(struct queue queue);

/* Whether @stream, which may be anything, is one of the current context's. */
bool stream_is_usable(CUstream stream);
/* Queues or captures @work. Takes it, even if it refuses the stream. */
CUresult stream_queue(CUstream stream, struct work *work);
/* Runs all that is queued on a valid stream, and returns any fatal error. */
CUresult stream_finish(CUstream stream);

/* Runs as much as STANDIN_ORDER lets run while nobody waits. */
void streams_make_progress(void);
