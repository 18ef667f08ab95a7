/*
 * One session's copies. Each is checked whole, waits for its turn on its storages, and then runs. A
 * small one that need not wait runs at once.
 */
#pragma once

#include "daemon/copy/copy_job.h"
#include "daemon/devices/devices.h"
#include "daemon/store/session.h"
#include "src/copy/order.h"

#define COPY_MAX_PAIRS 1024

/* Set the first two, and zero the rest. */
struct copy_queue {
	struct session *session;
	struct devices *devices;

	bool is_abandoned; /* nobody waits for its copies any more */
	struct order order;
	uint64_t n_reservations;
	struct buffer *buffers; /* that are kept while there are any */
};

struct queued_copy {
	struct copy_queue *queue;
	/* Called now or later, with NULL for a success. It may free the struct. */
	void (*done)(struct queued_copy *copy, struct error *failure);
	struct copy_job job; /* once it is done, only what says why it failed is left */
	struct ticket ticket;
	struct gpu_wait awakening; /* of a dormant segment */
};

/* Takes a copy whose job has all its pairs, and which may be only a reservation. */
void copy_queue_submit(struct queued_copy *copy);

/* Ends up to @count of them, and with the last, frees the buffers. */
void copy_queue_end_reservations(struct copy_queue *queue, uint64_t count);
