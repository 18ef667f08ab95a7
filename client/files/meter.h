/*
 * The progress of a load or a save. The work runs on another thread, so that the caller's own is
 * free to report on time while a disk or the daemon is slow.
 */
#pragma once

#include <stdatomic.h>
#include <tcopy.h>

#include "src/base/patience.h"

struct meter {
	tcopy_progress *progress; /* may be NULL */
	void *context;
	int64_t total_bytes; /* changes only between runs */
	atomic_int_fast64_t done_bytes;
	atomic_bool cancelled;
};

typedef int meter_work(void *context, struct error *error);

void meter_init(struct meter *meter, tcopy_progress *progress, void *context);

/* Runs @work. Until that ends, it reports every 100 ms, and asks the thread's interrupt. */
int meter_run(struct meter *meter, meter_work *work, void *context, struct error *error);
/* The same, with a report before the work and one after it. */
int meter_run_reporting(struct meter *meter, meter_work *work, void *context, struct error *error);

/* For each further thread of the work to push, so that a cancel ends its waits too. */
struct patience meter_patience(struct meter *meter);

/* For the work, on any thread: counts bytes that are done, and fails if it should stop. */
int meter_add(struct meter *meter, int64_t n_bytes, struct error *error);
