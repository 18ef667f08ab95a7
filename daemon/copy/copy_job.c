#include "daemon/copy/copy_job.h"

#include <stdlib.h>

#include "src/copy/execute.h"
#include "src/device/host/host.h"

/* About as long as a connection's turn, for the slowest kinds and for plain moves. */
#define SMALL_BYTES (256 * KIB)
#define SMALL_MOVES_BYTES (768 * KIB)
/* Steps are queued together, and waited for once, until they make up a turn. */
#define TURN_BYTES (32 * MIB)
#define TURN_STEPS 256

static struct heap *heap_of(const struct pair_side *side)
{
	return side->tensor->storage->heap;
}

/* The heap, of the pair's two, that is on @device. */
static struct heap *heap_on(const struct pair *pair, const struct device *device)
{
	return heap_of(heap_of(&pair->dst)->device == device ? &pair->dst : &pair->src);
}

static struct operand operand_of(const struct pair_side *side, struct layout *layout)
{
	const struct range *range = side->tensor->storage->range;

	if (!side->view)
		tensor_get_layout(side->tensor, layout);
	return (struct operand){ heap_of(side)->device, range ? range_address(range) : 0,
		                 side->view ? side->view : layout };
}

static int schedule_pair(struct copy_job *batch, const struct pair *pair, bool writable,
                         struct error *error)
{
	struct layout layouts[2];
	struct operand dst = operand_of(&pair->dst, &layouts[0]);
	struct operand src = operand_of(&pair->src, &layouts[1]);

	return schedule_init(&batch->schedule, &dst, &src, writable, batch->reshape, error);
}

static int want_buffer(struct copy_job *batch, const struct pair *pair, struct error *error)
{
	struct allocator *allocator = allocator_of(heap_on(pair, batch->schedule.buffer.device));
	struct buffer *buffer;

	if (buffers_get(&batch->buffers, allocator, &buffer, error) < 0)
		return -1;

	buffer->batch = batch;
	if (batch->schedule.buffer_bytes > buffer->allocation.n_bytes) {
		buffer->allocation.n_bytes = batch->schedule.buffer_bytes;
		buffer->pair = (size_t)(pair - batch->pairs);
	}
	return 0;
}

static int set_view(struct pair_side *side, const struct layout *view, struct error *error)
{
	if (!view)
		return 0;
	if (!side->view && !(side->view = malloc(sizeof(*view))))
		return error_no_memory(error);
	*side->view = *view;
	return 0;
}

static int view_bytes(struct pair_side *side, uintptr_t address, int64_t n_bytes,
                      struct error *error)
{
	int64_t offset = (int64_t)(address - range_address(side->tensor->storage->range));

	return set_view(side, &(struct layout){ DTYPE_UINT8, 1, offset, { n_bytes }, { 1 }, 0 },
	                error);
}

/* Whether nothing but padding lies between the run so far and this dense pair, on both sides. */
static bool continues_run(const struct copy_job *batch, const struct pair *pair,
                          const struct plan *plan)
{
	const struct storage *last = pair[-1].dst.tensor->storage;
	const struct plan *run = &batch->run_plan;

	return pair->src.tensor->storage == batch->run->src.tensor->storage &&
	       pair->dst.tensor->storage->range->segment == last->range->segment &&
	       run->dst.address + (uint64_t)run->n_elements ==
	               range_address(last->range) + last->n_bytes &&
	       plan->dst.address == range_address(last->range) + last->range->n_bytes &&
	       plan->src.address - run->src.address == plan->dst.address - run->dst.address;
}

/* A put packs its inputs as their storages lie, so that one transfer can fill them all. */
static int join_run(struct copy_job *batch, struct pair *pair, struct error *error)
{
	const struct plan *plan = &batch->schedule.plan;
	struct plan *run = &batch->run_plan;
	int64_t n_bytes = plan->n_elements * dtype_size(plan->dst.dtype);

	if (batch->schedule.buffer_bytes > 0 || n_bytes == 0 ||
	    plan->dst.device == plan->src.device || plan_kind(plan) != PLAN_DENSE) {
		batch->run = NULL;
		return 0;
	}
	if (!batch->run || !continues_run(batch, pair, plan)) {
		batch->run = pair;
		*run = *plan;
		run->n_elements = n_bytes;
		return 0;
	}

	run->n_elements = (int64_t)(plan->dst.address - run->dst.address) + n_bytes;
	pair->absorbed = true;
	if (view_bytes(&batch->run->dst, run->dst.address, run->n_elements, error) < 0)
		return -1;
	return view_bytes(&batch->run->src, run->src.address, run->n_elements, error);
}

static bool crosses_gpus(const struct pair *pair)
{
	return !pair->is_empty &&
	       execute_is_between_gpus(heap_of(&pair->dst)->device, heap_of(&pair->src)->device);
}

static bool is_all_moves(const struct copy_job *batch)
{
	return batch->moves.count == batch->n_pairs;
}

int copy_job_add(struct copy_job *batch, struct tensor *dst, const struct layout *dst_view,
              struct tensor *src, const struct layout *src_view, bool writable, struct error *error)
{
	const struct schedule *schedule = &batch->schedule;
	bool may_move = is_all_moves(batch) && !batch->only_reserves && writable && !dst_view &&
	                !src_view;
	struct pair *pair = &batch->pairs[batch->n_pairs++];

	*pair = (struct pair){ .dst.tensor = tensor_ref(dst), .src.tensor = tensor_ref(src) };
	if (may_move && moves_add(&batch->moves, dst, src))
		return 0;
	if (set_view(&pair->dst, dst_view, error) < 0 ||
	    set_view(&pair->src, src_view, error) < 0 ||
	    schedule_pair(batch, pair, writable, error) < 0 ||
	    (schedule->buffer_bytes > 0 && want_buffer(batch, pair, error) < 0))
		return -1;

	pair->is_empty = schedule->n_elements == 0;
	batch->crosses_gpus |= crosses_gpus(pair);
	if (schedule->n_elements > 0 && batch->n_bytes <= SMALL_BYTES) {
		if (schedule->buffer_bytes > 0 ||
		    !device_is_host(execute_choose_device(&schedule->plan)))
			batch->n_bytes = INT64_MAX;
		else
			batch->n_bytes += plan_bytes(&schedule->plan);
	}
	return join_run(batch, pair, error);
}

void copy_job_add_need(struct copy_job *batch, struct tensor *tensor)
{
	batch->pairs[batch->n_pairs++] = (struct pair){ .dst.tensor = tensor_ref(tensor),
		                                        .src.tensor = tensor_ref(tensor),
		                                        .is_empty = !tensor->storage->range };
}

/* Sets the next step, if there is one. */
static void advance(struct copy_job *batch)
{
	struct schedule *schedule = &batch->schedule;
	struct error checked_before;

	batch->has_step = batch->n_pairs_begun > 0 && schedule_next(schedule, &batch->step);
	while (!batch->has_step && batch->n_pairs_begun < batch->n_pairs) {
		const struct pair *pair = &batch->pairs[batch->n_pairs_begun++];

		if (pair->absorbed || pair->is_empty)
			continue;
		schedule_pair(batch, pair, true, &checked_before);
		if (schedule->buffer_bytes > 0)
			schedule->buffer.address =
				range_address(buffers_find(batch->buffers, schedule->buffer.device)
			                              ->allocation.range);
		batch->has_step = schedule_next(schedule, &batch->step);
	}
}

bool copy_job_is_small(const struct copy_job *batch)
{
	if (batch->moves.count > 0 && !device_is_host(batch->moves.device))
		return false;
	if (is_all_moves(batch))
		return batch->moves.n_bytes <= SMALL_MOVES_BYTES;
	return batch->n_bytes <= SMALL_BYTES - batch->moves.n_bytes;
}

void copy_job_run_small(struct copy_job *batch)
{
	if (batch->n_pairs > 0 && is_all_moves(batch)) {
		host_move(batch->moves.device, batch->moves.list, batch->moves.count);
		return;
	}
	for (advance(batch); batch->has_step; advance(batch))
		host_copy(&batch->step);
}

static struct segment *segment_of(const struct pair_side *side)
{
	return side->tensor->storage->range->segment;
}

struct segment *copy_job_find_dormant(const struct copy_job *batch)
{
	for (const struct pair *pair = batch->pairs + batch->moves.count;
	     pair < batch->pairs + batch->n_pairs; pair++) {
		if (!pair->is_empty && segment_of(&pair->dst)->is_dormant)
			return segment_of(&pair->dst);
		if (!pair->is_empty && segment_of(&pair->src)->is_dormant)
			return segment_of(&pair->src);
	}
	return NULL;
}

/* For memory from before any GPU had started. Without the pin, copies are only slower. */
static void pin_host_side(const struct pair *pair, struct device *gpu)
{
	struct error ignored;

	segment_pin(segment_of(&pair->dst), gpu, &ignored);
	segment_pin(segment_of(&pair->src), gpu, &ignored);
}

static bool has_step_for(const struct copy_job *batch, const struct stream *stream)
{
	return batch->has_step && execute_choose_device(&batch->step) == stream->device;
}

static int take_turn(struct job *job, struct stream *stream, struct error *error)
{
	struct copy_job *batch = CONTAINER_OF(job, struct copy_job, job);
	struct error later;
	int64_t n_bytes = 0;

	for (int i = 0; i < TURN_STEPS && n_bytes < TURN_BYTES && has_step_for(batch, stream);
	     i++) {
		if (!device_is_host(stream->device))
			pin_host_side(&batch->pairs[batch->n_pairs_begun - 1], stream->device);
		if (execute_queue(&batch->step, stream, error) < 0) {
			stream->device->ops->synchronise(stream, &later);
			return -1;
		}
		n_bytes += plan_bytes(&batch->step);
		advance(batch);
	}
	if (n_bytes > 0 && stream->device->ops->synchronise(stream, error) < 0)
		return -1;
	return has_step_for(batch, stream);
}

static int take_turn_of_moves(struct job *job, struct stream *stream, struct error *error)
{
	return moves_step(&CONTAINER_OF(job, struct copy_job, job)->moves, stream,
	                  device_is_host(stream->device) ? TURN_BYTES : GIB, error);
}

/* Once a lender has gone, nobody can vouch for what was read from its memory, or written there. */
static int check_lenders(const struct copy_job *batch, struct error *error)
{
	for (size_t i = batch->moves.count; i < batch->n_pairs; i++)
		if (storage_check_lender(batch->pairs[i].dst.tensor->storage, error) < 0 ||
		    storage_check_lender(batch->pairs[i].src.tensor->storage, error) < 0)
			return -1;
	return 0;
}

/* With no step to take, any worker will do: it just hands the job back. */
static void submit(struct copy_job *batch)
{
	struct heap *heap = batch->has_step ? heap_on(&batch->pairs[batch->n_pairs_begun - 1],
	                                              execute_choose_device(&batch->step))
	                                    : heap_of(&batch->pairs[0].dst);

	worker_submit(heap->segments->worker, &batch->job);
}

static void on_turns_taken(struct job *job, struct error *failure)
{
	struct copy_job *batch = CONTAINER_OF(job, struct copy_job, job);

	if (batch->refused || (!failure && check_lenders(batch, &job->error) < 0))
		failure = &job->error;
	if (failure || !batch->has_step)
		batch->done(batch, failure);
	else
		submit(batch);
}

static void allocate_or_submit(struct copy_job *batch);

static void on_allocated(struct allocation *allocation, struct error *failure)
{
	struct buffer *buffer = CONTAINER_OF(allocation, struct buffer, allocation);

	buffer->allocated = !failure;
	if (!failure) {
		allocate_or_submit(buffer->batch);
		return;
	}
	error_prefix(failure, "no buffer on %s for an overlap or a reshape",
	             device_ordinal_text(allocation->heap->device->ordinal).chars);
	buffer->batch->job.error = *failure;
	buffer->batch->refused = true;
	buffer->batch->starved = allocation->heap->device;
	buffer->batch->failed_pair = buffer->pair;
	submit(buffer->batch);
}

static void allocate_or_submit(struct copy_job *batch)
{
	struct buffer *buffer = batch->buffers;

	while (buffer && buffer->allocated)
		buffer = buffer->next;
	if (!buffer) {
		batch->refused = check_lenders(batch, &batch->job.error) < 0;
		if (!batch->refused && !batch->only_reserves)
			advance(batch);
		submit(batch);
		return;
	}
	buffer->allocation.done = on_allocated;
	allocation_start(&buffer->allocation);
}

static int reserve_staging(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct copy_job *batch = CONTAINER_OF(job, struct copy_job, job);

	for (const struct pair *pair = batch->pairs; pair < batch->pairs + batch->n_pairs; pair++) {
		struct layout layout;
		struct operand dst;

		if (!crosses_gpus(pair))
			continue;
		dst = operand_of(&pair->dst, &layout);
		if (execute_reserve(&dst, heap_of(&pair->src)->device, error) < 0) {
			batch->starved = dst.device;
			batch->failed_pair = (size_t)(pair - batch->pairs);
			return -1;
		}
	}
	return 0;
}

static void on_staging_reserved(struct job *job, struct error *failure)
{
	struct copy_job *batch = CONTAINER_OF(job, struct copy_job, job);

	batch->crosses_gpus = false;
	if (failure)
		batch->done(batch, failure);
	else
		copy_job_start(batch, batch->done);
}

static void prepare_job(struct copy_job *batch,
                        void (*done)(struct copy_job *batch, struct error *failure))
{
	batch->done = done;
	batch->has_step = false;
	batch->refused = false;
	batch->job.step = take_turn;
	batch->job.finish = on_turns_taken;
}

void copy_job_start(struct copy_job *batch, void (*done)(struct copy_job *batch, struct error *failure))
{
	prepare_job(batch, done);
	if (is_all_moves(batch)) {
		batch->job.step = take_turn_of_moves;
		submit(batch);
	} else if (batch->crosses_gpus) {
		batch->job.step = reserve_staging;
		batch->job.finish = on_staging_reserved;
		submit(batch);
	} else {
		allocate_or_submit(batch);
	}
}

void copy_job_refuse(struct copy_job *batch, const struct error *cause,
                  void (*done)(struct copy_job *batch, struct error *failure))
{
	prepare_job(batch, done);
	batch->job.error = *cause;
	batch->refused = true;
	submit(batch);
}

int copy_job_init(struct copy_job *batch, size_t max_pairs, bool reshape, struct error *error)
{
	batch->n_pairs = 0;
	batch->reshape = reshape;
	batch->buffers = NULL;
	batch->n_bytes = 0;
	batch->crosses_gpus = false;
	batch->only_reserves = false;
	batch->starved = NULL;
	batch->failed_pair = SIZE_MAX;
	batch->run = NULL;
	batch->n_pairs_begun = 0;
	batch->pairs = reallocarray(NULL, MAX(max_pairs, 1), sizeof(*batch->pairs));
	if (moves_init(&batch->moves, max_pairs, error) < 0)
		return -1;
	return batch->pairs ? 0 : error_no_memory(error);
}

void copy_job_deinit(struct copy_job *batch)
{
	for (size_t i = 0; i < batch->n_pairs; i++) {
		tensor_unref(batch->pairs[i].dst.tensor);
		tensor_unref(batch->pairs[i].src.tensor);
		free(batch->pairs[i].dst.view);
		free(batch->pairs[i].src.view);
	}
	free(batch->pairs);
	moves_deinit(&batch->moves);
	buffers_free(batch->buffers);
}
