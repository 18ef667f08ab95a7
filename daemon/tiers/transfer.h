/* Copies storages between the host and GPUs, each on its GPU's worker, a turn at a time. */
#pragma once

#include "daemon/store/storage.h"
#include "daemon/work/progress.h"
#include "daemon/work/waiter.h"
#include "daemon/work/worker.h"

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct transfer {
	struct storage *const *dst, *const *src; /* a pair that is one storage is left alone */
	size_t count;
	struct progress *progress;
	struct waiter *waiter; /* is done later */

	size_t next;
	uint64_t n_done_bytes; /* of that storage */
	struct job job;
};

/* @worker is any one that has a stream. */
void transfer_start(struct transfer *transfer, struct worker *worker);
