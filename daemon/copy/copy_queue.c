#include "daemon/copy/copy_queue.h"

/* No storage has this id. Jobs that need a buffer queue on it, so that few exist at once. */
#define BUFFER_LINE 0

static void finish(struct queued_copy *copy, struct error *failure)
{
	struct session *session = copy->queue->session;

	copy_job_deinit(&copy->job);
	copy->done(copy, failure);
	session_release(session);
}

static void on_done(struct copy_job *job, struct error *failure)
{
	struct queued_copy *copy = CONTAINER_OF(job, struct queued_copy, job);

	if (copy->queue->n_reservations > 0)
		buffers_give(&job->buffers, &copy->queue->buffers);
	order_leave(&copy->queue->order, &copy->ticket);
	finish(copy, failure);
}

static void on_awakened(struct gpu_wait *wait, struct error *failure)
{
	struct queued_copy *copy = CONTAINER_OF(wait, struct queued_copy, awakening);
	struct segment *dormant = failure ? NULL : copy_job_find_dormant(&copy->job);

	if (failure) {
		copy_job_refuse(&copy->job, failure, on_done);
	} else if (dormant) {
		*wait = (struct gpu_wait){ .segment = dormant, .done = on_awakened };
		copy->job.starved = dormant->heap->device;
		devices_await(copy->queue->devices, dormant->heap->device, wait);
	} else {
		buffers_take(copy->job.buffers, &copy->queue->buffers);
		copy_job_start(&copy->job, on_done);
	}
}

/* A client that leaves in good order has waited for its copies. A dead one's only hold memory. */
static void on_turn(struct ticket *ticket)
{
	static const struct error gone = { ERROR_DISCONNECTED, "the client is gone" };
	struct queued_copy *copy = CONTAINER_OF(ticket, struct queued_copy, ticket);

	if (copy->queue->is_abandoned)
		copy_job_refuse(&copy->job, &gone, on_done);
	else
		on_awakened(&copy->awakening, NULL);
}

static bool must_wait(struct order *order, const uint64_t *storages, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (order_is_busy(order, storages[i]))
			return true;
	return false;
}

/* Returns 1 if the copy is queued, and 0 if it is done already. */
static int run_or_queue(struct queued_copy *copy, struct error *error)
{
	uint64_t storages[2 * COPY_MAX_PAIRS + 1];
	struct order *order = &copy->queue->order;
	struct copy_job *job = &copy->job;
	size_t count = 0;

	for (size_t i = 0; i < job->n_pairs; i++) {
		storages[count++] = job->pairs[i].dst.tensor->storage->id;
		storages[count++] = job->pairs[i].src.tensor->storage->id;
	}
	if (order_prepare(order, error) < 0)
		return -1;
	if (!job->only_reserves && copy_job_is_small(job) && !must_wait(order, storages, count)) {
		copy_job_run_small(job);
		return 0;
	}

	if (job->buffers)
		storages[count++] = BUFFER_LINE;
	copy->ticket.start = on_turn;
	return order_enter(order, &copy->ticket, storages, count, error) < 0 ? -1 : 1;
}

void copy_queue_submit(struct queued_copy *copy)
{
	struct error error;
	int r;

	session_hold(copy->queue->session);
	r = run_or_queue(copy, &error);
	if (r <= 0)
		finish(copy, r < 0 ? &error : NULL);
}

void copy_queue_end_reservations(struct copy_queue *queue, uint64_t count)
{
	queue->n_reservations -= MIN(count, queue->n_reservations);
	if (queue->n_reservations == 0) {
		buffers_free(queue->buffers);
		queue->buffers = NULL;
	}
}
