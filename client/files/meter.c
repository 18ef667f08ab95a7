#include "client/files/meter.h"

#include "src/base/thread.h"

#define INTERVAL_NS 100000000

struct run {
	struct meter *meter;
	meter_work *work;
	void *context;
	struct error *error;
	int result;

	pthread_mutex_t lock;
	pthread_cond_t ended;
	bool has_ended;
};

void meter_init(struct meter *meter, tcopy_progress *progress, void *context)
{
	*meter = (struct meter){ .progress = progress, .context = context };
}

int meter_add(struct meter *meter, int64_t n_bytes, struct error *error)
{
	meter->done_bytes += n_bytes;
	return meter->cancelled ? error_set(error, ERROR_CANCELLED, "cancelled") : 0;
}

static bool is_wanted(void *meter, uint64_t done_bytes UNUSED, uint64_t total_bytes UNUSED)
{
	return !((struct meter *)meter)->cancelled;
}

struct patience meter_patience(struct meter *meter)
{
	return (struct patience){ .deadline_ms = NO_DEADLINE,
		                  .progress = is_wanted,
		                  .context = meter };
}

static void report(struct meter *meter)
{
	if (meter->progress && !meter->cancelled &&
	    !meter->progress(meter->context, (uint64_t)meter->done_bytes,
	                     (uint64_t)meter->total_bytes))
		meter->cancelled = true;
}

static void *run_main(void *argument)
{
	struct run *run = argument;
	struct patience patience = meter_patience(run->meter);

	patience_push(&patience);
	run->result = run->work(run->context, run->error);
	patience_pop();
	pthread_mutex_lock(&run->lock);
	run->has_ended = true;
	pthread_cond_signal(&run->ended);
	pthread_mutex_unlock(&run->lock);
	return NULL;
}

static bool ends_within_interval(struct run *run)
{
	int64_t deadline_ns = now_ns() + INTERVAL_NS;
	struct timespec deadline = { deadline_ns / 1000000000, deadline_ns % 1000000000 };
	bool has_ended;
	int r = 0;

	pthread_mutex_lock(&run->lock);
	while (!run->has_ended && r == 0)
		r = pthread_cond_clockwait(&run->ended, &run->lock, CLOCK_MONOTONIC, &deadline);
	has_ended = run->has_ended;
	pthread_mutex_unlock(&run->lock);
	return has_ended;
}

int meter_run(struct meter *meter, meter_work *work, void *context, struct error *error)
{
	struct run run = { .meter = meter,
		           .work = work,
		           .context = context,
		           .error = error,
		           .lock = PTHREAD_MUTEX_INITIALIZER,
		           .ended = PTHREAD_COND_INITIALIZER };
	struct waiting waiting = waiting_begin(0);
	struct error ignored;
	pthread_t thread;

	if (!meter->progress && !patience_of_thread()->progress)
		return work(context, error);
	if (thread_start("tcopy-file", run_main, &run, &thread, error) < 0)
		return -1;

	while (!ends_within_interval(&run)) {
		report(meter);
		if (!meter->cancelled && waiting_go_on(&waiting, &ignored) < 0)
			meter->cancelled = true;
	}
	pthread_join(thread, NULL);

	/* This drops what the work added to the message: where it stopped is of no interest. */
	return meter_add(meter, 0, error) < 0 ? -1 : run.result;
}

int meter_run_reporting(struct meter *meter, meter_work *work, void *context, struct error *error)
{
	report(meter);
	if (meter_add(meter, 0, error) < 0 || meter_run(meter, work, context, error) < 0)
		return -1;
	report(meter);
	return meter_add(meter, 0, error);
}
