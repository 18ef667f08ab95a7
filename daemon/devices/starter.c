#include "daemon/devices/starter.h"

#include <stdlib.h>
#include <utlist.h>

#include "src/base/log.h"

/* How long a daemon that is leaving waits for an attempt, which nothing can interrupt. */
#define STOP_PATIENCE_S 3

/*
 * One step of a start: the sharing test, or the making of the context. Its thread touches only this
 * struct and the device.
 */
struct attempt {
	struct starter *starter;
	struct worker *thread;
	struct job job;
	struct event *deadline, *reaper;
	bool is_overdue;

	struct device *gpu;
	unsigned timeout_s;
	struct verdicts verdicts;
	struct stream *stream;
};

static const struct error leaving = { ERROR_DISCONNECTED, "the daemon is leaving" };

static struct text name_of(const struct starter *starter)
{
	return device_text(starter->allocator->device);
}

static void refuse_all(struct starter *starter, const struct error *cause)
{
	struct gpu_wait *waiting = starter->waiting;
	struct gpu_wait *wait, *next;

	starter->waiting = NULL;
	DL_FOREACH_SAFE(waiting, wait, next) {
		struct error failure = *cause;

		wait->done(wait, &failure);
	}
}

static void fail(struct starter *starter, struct error *cause)
{
	error_prefix(cause, "%s (%s) cannot start", name_of(starter).chars,
	             device_id_text(&starter->allocator->device->id).chars);
	if (strcmp(starter->failure.message, cause->message) != 0)
		log_warning("%s", cause->message);
	starter->failure = *cause;
	refuse_all(starter, cause);
}

static void attempt_free(struct attempt *attempt)
{
	worker_free(attempt->thread);
	if (attempt->deadline)
		event_free(attempt->deadline);
	if (attempt->reaper)
		event_free(attempt->reaper);
	free(attempt);
}

static int run_test(struct job *job, struct stream *stream UNUSED, struct error *error UNUSED)
{
	struct attempt *attempt = CONTAINER_OF(job, struct attempt, job);

	sharing_test_run(attempt->gpu, attempt->timeout_s, &attempt->verdicts);
	return 0;
}

static int make_context(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct attempt *attempt = CONTAINER_OF(job, struct attempt, job);

	return attempt->gpu->ops->stream_new(attempt->gpu, &attempt->stream, error);
}

static void log_choice(const struct starter *starter)
{
	const struct device *gpu = starter->allocator->device;
	const char *chosen = sharing_name(starter->allocator->sharing);
	unsigned usable = verdicts_usable(&starter->verdicts, gpu);
	struct error why = { 0 };

	if (usable == gpu->backend->sharings) {
		log_info("%s passed the test of each way to share, and uses %s",
		         name_of(starter).chars, chosen);
		return;
	}
	verdicts_explain(&starter->verdicts, gpu->backend->sharings & ~usable, &why);
	log_write(usable == gpu->sharings ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING,
	          "%s shares by %s alone: %s", name_of(starter).chars, chosen, why.message);
}

/*
 * If no way works, the verdicts are not kept, and the next request tests again: the cause may be
 * temporary, such as another program's exclusive use of the GPU.
 */
static int take_verdicts(struct starter *starter, const struct verdicts *verdicts,
                         struct error *error)
{
	struct allocator *allocator = starter->allocator;

	if (verdicts_choose(verdicts, allocator->device, SHARING_AUTO, &allocator->sharing, error) <
	    0)
		return -1;

	starter->verdicts = *verdicts;
	log_choice(starter);
	return 0;
}

static void take_stream(struct starter *starter, struct stream *stream)
{
	worker_take_stream(starter->allocator->segments.worker, stream);
	starter->has_context = true;
	starter->failure = (struct error){ 0 };
	if (!starter->host->pinner && stream->device->ops->pin)
		starter->host->pinner = stream->device;
	log_info("%s has started", name_of(starter).chars);
}

static void on_ended(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct attempt *attempt = argument;
	struct starter *starter = attempt->starter;
	struct gpu_wait *waiting = starter->waiting;
	struct error error = attempt->job.error;
	int r = attempt->job.failed ? -1 : 0;
	struct gpu_wait *wait, *next;

	if (attempt->job.step == run_test)
		r = take_verdicts(starter, &attempt->verdicts, &error);
	else if (r == 0)
		take_stream(starter, attempt->stream);
	starter->attempt = NULL;
	attempt_free(attempt);
	if (r < 0) {
		fail(starter, &error);
		return;
	}

	starter->waiting = NULL;
	DL_FOREACH_SAFE(waiting, wait, next)
		starter_await(starter, wait);
}

/* A worker cannot be freed from its own job's finish. */
static void on_finished(struct job *job, struct error *failure UNUSED)
{
	event_active(CONTAINER_OF(job, struct attempt, job)->reaper, EV_TIMEOUT, 0);
}

static void on_overdue(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct attempt *attempt = argument;
	struct error error;

	attempt->is_overdue = true;
	error_set(&error, ERROR_DEVICE,
	          "the driver has made no context in %u s (--trial-timeout), and is still at it",
	          attempt->timeout_s);
	fail(attempt->starter, &error);
}

/* The sharing test has deadlines of its own, so only the making of a context gets one here. */
static int begin_attempt(struct starter *starter, bool is_test, struct error *error)
{
	struct attempt *attempt = calloc(1, sizeof(*attempt));

	if (!attempt)
		return error_no_memory(error);

	attempt->starter = starter;
	attempt->gpu = starter->allocator->device;
	attempt->timeout_s = starter->timeout_s;
	attempt->verdicts = starter->verdicts;
	attempt->job.step = is_test ? run_test : make_context;
	attempt->job.finish = on_finished;
	attempt->deadline = evtimer_new(starter->base, on_overdue, attempt);
	attempt->reaper = evtimer_new(starter->base, on_ended, attempt);
	if ((attempt->deadline && attempt->reaper
	             ? worker_new(starter->base, attempt->gpu, &attempt->thread, error)
	             : error_no_memory(error)) < 0) {
		attempt_free(attempt);
		return -1;
	}

	if (!is_test)
		evtimer_add(attempt->deadline, &(struct timeval){ .tv_sec = attempt->timeout_s });
	starter->attempt = attempt;
	worker_submit(attempt->thread, &attempt->job);
	return 0;
}

static int import_step(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	if (segment_import_dormant(CONTAINER_OF(job, struct gpu_wait, import)->segment, error) < 0)
		return error_prefix(error,
		                    "the daemon cannot open the memory that the last one left");
	return 0;
}

static void import_finish(struct job *job, struct error *failure)
{
	struct gpu_wait *wait = CONTAINER_OF(job, struct gpu_wait, import);

	if (!failure)
		segment_awaken(wait->segment);
	wait->done(wait, failure);
}

static void admit(struct starter *starter, struct gpu_wait *wait)
{
	if (!wait->segment) {
		wait->done(wait, NULL);
		return;
	}
	wait->import.step = import_step;
	wait->import.finish = import_finish;
	worker_submit(starter->allocator->segments.worker, &wait->import);
}

void starter_await(struct starter *starter, struct gpu_wait *wait)
{
	enum sharing way = wait->sharing ? wait->sharing : starter->allocator->sharing;
	bool needs_test = !wait->segment && starter->verdicts.untried & 1U << way;
	struct error error;

	if (!wait->segment && starter->verdicts.of[way].code != ERROR_NONE) {
		error = starter->verdicts.of[way];
		wait->done(wait, &error);
		return;
	}
	if (starter->has_context && !needs_test) {
		admit(starter, wait);
		return;
	}

	DL_APPEND(starter->waiting, wait);
	if (starter->is_stopping)
		refuse_all(starter, &leaving);
	else if (starter->attempt && starter->attempt->is_overdue)
		refuse_all(starter, &starter->failure);
	else if (!starter->attempt && begin_attempt(starter, needs_test, &error) < 0)
		fail(starter, &error);
}

static void on_impatience(evutil_socket_t fd UNUSED, short events UNUSED, void *attempt)
{
	((struct attempt *)attempt)->is_overdue = true;
}

bool starter_stop(struct starter *starter)
{
	struct attempt *attempt = starter->attempt;

	refuse_all(starter, &leaving);
	if (!attempt)
		return true;

	evtimer_del(attempt->deadline);
	evtimer_assign(attempt->deadline, starter->base, on_impatience, attempt);
	evtimer_add(attempt->deadline, &(struct timeval){ .tv_sec = STOP_PATIENCE_S });
	while (starter->attempt && !starter->attempt->is_overdue)
		event_base_loop(starter->base, EVLOOP_ONCE);
	return !starter->attempt;
}
