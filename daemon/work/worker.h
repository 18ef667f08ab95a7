/*
 * A thread that does slow work, usually one device's, so that the event thread never waits. Jobs
 * take turns, one step each, which lets a small one overtake a large one.
 *
 * A job that is alone keeps the device busy: its next step is queued before the last is waited for.
 * The stream is emptied before another job has it, so every error on it belongs to the job in hand,
 * and a newcomer waits for at most two steps of that job.
 */
#pragma once

#include <event2/event.h>

#include "src/device/device.h"

struct worker;

/* From a step: call it again, and do the waiting for the work that it has left on the stream. */
#define JOB_QUEUED 2

struct job {
	/*
	 * On the worker. Returns 1 or JOB_QUEUED to be called again, 0 when done, or fills the
	 * error. Only with JOB_QUEUED may it leave work on the stream, its earlier steps' included.
	 */
	int (*step)(struct job *job, struct stream *stream, struct error *error);
	/* Back on the event thread, with NULL for a success. It may free or resubmit the job. */
	void (*finish)(struct job *job, struct error *failure);

	struct job *prev, *next;
	bool failed;
	bool is_awaited; /* by a thread in worker_run() */
	struct error error;
};

/* If @device is ever lost, @base's loop is ended. It is NULL for a worker that uses none. */
int worker_new(struct event_base *base, struct device *device, struct worker **workerp,
               struct error *error);
/* It must be idle. */
void worker_free(struct worker *worker);

/* Until it has one, its jobs get a NULL stream. */
void worker_take_stream(struct worker *worker, struct stream *stream);

void worker_submit(struct worker *worker, struct job *job);
/* For another worker's job: waits for all the steps. The job needs no finish. */
int worker_run(struct worker *worker, struct job *job, struct error *error);
bool worker_is_idle(const struct worker *worker);
