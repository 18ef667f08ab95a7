#include "daemon/work/worker.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <utlist.h>

#include "src/base/log.h"
#include "src/base/thread.h"
#include "src/copy/execute.h"

struct worker {
	struct device *device;
	struct stream *_Atomic stream;
	pthread_t thread;
	bool started;
	int finished_fd;
	struct event *finished_event;
	size_t n_jobs; /* submitted and not finished; the event thread's */

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t submitted, ran;
	struct job *waiting;
	struct job *finished;
	bool stopping;
};

static bool is_wanted(struct worker *worker)
{
	bool wanted;

	pthread_mutex_lock(&worker->lock);
	wanted = worker->waiting || worker->stopping;
	pthread_mutex_unlock(&worker->lock);
	return wanted;
}

/* Returns as a step does, with nothing left on the stream. */
static int run_steps(struct worker *worker, struct job *job)
{
	struct stream *stream = worker->stream;
	int r;

	while ((r = job->step(job, stream, &job->error)) == JOB_QUEUED) {
		const struct device_ops *ops = stream->device->ops;

		r = ops->pace ? ops->pace(stream, &job->error) : 0;
		if (r < 0 || !ops->pace || is_wanted(worker))
			return execute_wait(stream, r, &job->error) < 0 ? -1 : 1;
	}
	return r;
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	pthread_mutex_lock(&worker->lock);
	while (!worker->stopping) {
		struct job *job = worker->waiting;
		int r;

		if (!job) {
			pthread_cond_wait(&worker->submitted, &worker->lock);
			continue;
		}
		DL_DELETE(worker->waiting, job);
		pthread_mutex_unlock(&worker->lock);
		r = run_steps(worker, job);
		job->failed = r < 0;

		pthread_mutex_lock(&worker->lock);
		if (r > 0) {
			DL_APPEND(worker->waiting, job);
			continue;
		}
		if (job->is_awaited) {
			job->is_awaited = false;
			pthread_cond_broadcast(&worker->ran);
			if (r == 0)
				continue;
		} else {
			DL_APPEND(worker->finished, job);
		}
		pthread_mutex_unlock(&worker->lock);
		eventfd_write(worker->finished_fd, 1);
		pthread_mutex_lock(&worker->lock);
	}
	pthread_mutex_unlock(&worker->lock);
	return NULL;
}

static void on_finished(evutil_socket_t fd, short events UNUSED, void *argument)
{
	struct worker *worker = argument;
	struct job *finished;
	struct job *job;
	struct job *next;
	eventfd_t count;

	eventfd_read(fd, &count);
	pthread_mutex_lock(&worker->lock);
	finished = worker->finished;
	worker->finished = NULL;
	pthread_mutex_unlock(&worker->lock);

	DL_FOREACH_SAFE(finished, job, next) {
		if (job->failed && job->error.code == ERROR_DEVICE)
			log_error("%s", job->error.message);
		worker->n_jobs--;
		job->finish(job, job->failed ? &job->error : NULL);
	}
	/* Not a break: the replies that say what went wrong are sent first. */
	if (worker->device && atomic_load(&worker->device->lost))
		event_base_loopexit(event_get_base(worker->finished_event), NULL);
}

static int worker_start(struct worker *worker, struct event_base *base, struct error *error)
{
	worker->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (worker->finished_fd < 0)
		return error_errno(error, errno, "cannot make a worker");

	worker->finished_event = event_new(base, worker->finished_fd, EV_READ | EV_PERSIST,
	                                   on_finished, worker);
	if (!worker->finished_event || event_add(worker->finished_event, NULL) < 0)
		return error_no_memory(error);
	if (thread_start("tcopy-worker", worker_main, worker, &worker->thread, error) < 0)
		return -1;

	worker->started = true;
	return 0;
}

int worker_new(struct event_base *base, struct device *device, struct worker **workerp,
               struct error *error)
{
	struct worker *worker = calloc(1, sizeof(*worker));

	if (!worker)
		return error_no_memory(error);

	worker->device = device;
	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->submitted, NULL);
	pthread_cond_init(&worker->ran, NULL);
	if (worker_start(worker, base, error) < 0) {
		worker_free(worker);
		return -1;
	}

	*workerp = worker;
	return 0;
}

void worker_free(struct worker *worker)
{
	if (!worker)
		return;

	if (worker->started) {
		pthread_mutex_lock(&worker->lock);
		worker->stopping = true;
		pthread_mutex_unlock(&worker->lock);
		pthread_cond_signal(&worker->submitted);
		pthread_join(worker->thread, NULL);
	}
	if (worker->stream)
		worker->device->ops->stream_free(worker->stream);
	if (worker->finished_event)
		event_free(worker->finished_event);
	if (worker->finished_fd >= 0)
		close(worker->finished_fd);
	pthread_cond_destroy(&worker->submitted);
	pthread_cond_destroy(&worker->ran);
	pthread_mutex_destroy(&worker->lock);
	free(worker);
}

void worker_take_stream(struct worker *worker, struct stream *stream)
{
	worker->stream = stream;
}

void worker_submit(struct worker *worker, struct job *job)
{
	worker->n_jobs++;
	job->is_awaited = false;
	pthread_mutex_lock(&worker->lock);
	DL_APPEND(worker->waiting, job);
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->submitted);
}

int worker_run(struct worker *worker, struct job *job, struct error *error)
{
	job->is_awaited = true;
	pthread_mutex_lock(&worker->lock);
	DL_APPEND(worker->waiting, job);
	pthread_cond_signal(&worker->submitted);
	while (job->is_awaited)
		pthread_cond_wait(&worker->ran, &worker->lock);
	pthread_mutex_unlock(&worker->lock);

	if (job->failed)
		*error = job->error;
	return job->failed ? -1 : 0;
}

bool worker_is_idle(const struct worker *worker)
{
	return worker->n_jobs == 0;
}
