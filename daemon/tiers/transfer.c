#include "daemon/tiers/transfer.h"

#include "daemon/memory/run.h"
#include "daemon/memory/segments.h"
#include "src/copy/execute.h"

/* A few milliseconds of the bus, after which the GPU's other jobs have their turns. */
#define TURN_BYTES (64 * MIB)
#define TURN_RUNS 256

/* The next storage that moves, on its GPU; or NULL at the end. */
static const struct storage *find_next(struct transfer *transfer)
{
	for (; transfer->next < transfer->count; transfer->next++) {
		const struct storage *dst = transfer->dst[transfer->next];
		const struct storage *src = transfer->src[transfer->next];

		if (dst != src)
			return device_is_host(storage_heap(dst)->device) ? src : dst;
	}
	return NULL;
}

static bool is_next_on(struct transfer *transfer, const struct device *device)
{
	const struct storage *storage = find_next(transfer);

	return storage && storage_heap(storage)->device == device;
}

/* Takes up to @max_bytes from the next storage, and those that follow it on both sides. */
static uint64_t take_run(struct transfer *transfer, uint64_t max_bytes)
{
	struct range dst = transfer->dst[transfer->next]->range;
	struct range src = transfer->src[transfer->next]->range;
	uint64_t start = transfer->n_done_bytes;
	uint64_t end = start;

	do {
		uint64_t first = transfer->n_done_bytes ? 0 : align_up(end, RANGE_ALIGNMENT);

		end = first + transfer->dst[transfer->next]->n_bytes;
		if (end > start + max_bytes) {
			transfer->n_done_bytes = MAX(start + max_bytes, first) - first;
			return first + transfer->n_done_bytes - start;
		}
		transfer->n_done_bytes = 0;
		transfer->next++;
	} while (find_next(transfer) &&
	         range_follows(dst, end, transfer->dst[transfer->next]->range) &&
	         range_follows(src, end, transfer->src[transfer->next]->range));
	return end - start;
}

static int take_turn(struct job *job, struct stream *stream, struct error *error)
{
	struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
	int r = progress_check(transfer->progress, error);
	uint64_t n_bytes = 0;

	for (int i = 0; r == 0 && i < TURN_RUNS && n_bytes < TURN_BYTES &&
	                is_next_on(transfer, stream->device);
	     i++) {
		struct range dst = transfer->dst[transfer->next]->range;
		struct range src = transfer->src[transfer->next]->range;
		uint64_t start = transfer->n_done_bytes;
		uint64_t n_run_bytes = take_run(transfer, TURN_BYTES - n_bytes);
		struct error then_it_is_staged;

		segment_pin(src.segment, stream->device, &then_it_is_staged);
		r = run_queue(stream, run_end_at(dst, start), run_end_at(src, start), n_run_bytes,
		              error);
		n_bytes += n_run_bytes;
	}
	if (r < 0)
		return execute_wait(stream, r, error);
	transfer->progress->n_bytes += n_bytes;
	return is_next_on(transfer, stream->device) ? JOB_QUEUED : execute_wait(stream, 0, error);
}

static void on_turns_taken(struct job *job, struct error *failure)
{
	struct transfer *transfer = CONTAINER_OF(job, struct transfer, job);
	const struct storage *next = failure ? NULL : find_next(transfer);

	if (next)
		worker_submit(storage_heap(next)->segments->worker, job);
	else
		transfer->waiter->done(transfer->waiter, failure);
}

/* Its first turn only finds the first storage that moves. */
void transfer_start(struct transfer *transfer, struct worker *worker)
{
	transfer->job.step = take_turn;
	transfer->job.finish = on_turns_taken;
	worker_submit(worker, &transfer->job);
}
