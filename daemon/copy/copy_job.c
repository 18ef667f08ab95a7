#include "daemon/copy/copy_job.h"

#include <stdlib.h>

#include "src/copy/execute.h"
#include "src/device/host/host.h"

/* About as long as a connection's turn, for the slowest kinds and for plain moves. */
#define SMALL_BYTES (256 * KIB)
#define SMALL_MOVES_BYTES (768 * KIB)
/* Steps are queued together until they make up a turn. */
#define TURN_BYTES (32 * MIB)
#define TURN_STEPS 256

static struct heap *heap_of(const struct pair_side *side)
{
	return storage_heap(side->tensor->storage);
}

/* The heap, of the pair's two, that is on @device. */
static struct heap *heap_on(const struct pair *pair, const struct device *device)
{
	return heap_of(heap_of(&pair->dst)->device == device ? &pair->dst : &pair->src);
}

static struct operand operand_of(const struct pair_side *side, struct layout *layout)
{
	if (!side->view)
		tensor_get_layout(side->tensor, layout);
	return (struct operand){ heap_of(side)->device, range_address(side->tensor->storage->range),
		                 side->view ? side->view : layout };
}

static int schedule_pair(struct copy_job *copy, const struct pair *pair, bool writable,
                         struct error *error)
{
	struct layout layouts[2];
	struct operand dst = operand_of(&pair->dst, &layouts[0]);
	struct operand src = operand_of(&pair->src, &layouts[1]);

	return schedule_init(&copy->schedule, &dst, &src, writable, copy->reshape, error);
}

static int want_buffer(struct copy_job *copy, const struct pair *pair, struct error *error)
{
	struct allocator *allocator = allocator_of(heap_on(pair, copy->schedule.buffer.device));
	struct buffer *buffer;

	if (buffers_get(&copy->buffers, allocator, &buffer, error) < 0)
		return -1;

	buffer->copy = copy;
	if (copy->schedule.buffer_bytes > buffer->allocation.n_bytes) {
		buffer->allocation.n_bytes = copy->schedule.buffer_bytes;
		buffer->pair = (size_t)(pair - copy->pairs);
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
static bool continues_run(const struct copy_job *copy, const struct pair *pair,
                          const struct plan *plan)
{
	const struct storage *last = pair[-1].dst.tensor->storage;
	const struct plan *run = &copy->run_plan;

	return pair->src.tensor->storage == copy->run->src.tensor->storage &&
	       pair->dst.tensor->storage->range.segment == last->range.segment &&
	       run->dst.address + (uint64_t)run->n_elements ==
	               range_address(last->range) + last->n_bytes &&
	       plan->dst.address ==
	               range_address(last->range) + align_up(last->n_bytes, RANGE_ALIGNMENT) &&
	       plan->src.address - run->src.address == plan->dst.address - run->dst.address;
}

/* A put packs its inputs as their storages lie, so that one transfer can fill them all. */
static int join_run(struct copy_job *copy, struct pair *pair, struct error *error)
{
	const struct plan *plan = &copy->schedule.plan;
	struct plan *run = &copy->run_plan;
	int64_t n_bytes = plan->n_elements * dtype_size(plan->dst.dtype);

	if (copy->schedule.buffer_bytes > 0 || n_bytes == 0 ||
	    plan->dst.device == plan->src.device || plan_kind(plan) != PLAN_DENSE) {
		copy->run = NULL;
		return 0;
	}
	if (!copy->run || !continues_run(copy, pair, plan)) {
		copy->run = pair;
		*run = *plan;
		run->n_elements = n_bytes;
		return 0;
	}

	run->n_elements = (int64_t)(plan->dst.address - run->dst.address) + n_bytes;
	pair->absorbed = true;
	if (view_bytes(&copy->run->dst, run->dst.address, run->n_elements, error) < 0)
		return -1;
	return view_bytes(&copy->run->src, run->src.address, run->n_elements, error);
}

static bool crosses_gpus(const struct pair *pair)
{
	return !pair->is_empty &&
	       execute_is_between_gpus(heap_of(&pair->dst)->device, heap_of(&pair->src)->device);
}

static bool is_all_moves(const struct copy_job *copy)
{
	return copy->moves.count == copy->n_pairs;
}

int copy_job_add(struct copy_job *copy, struct tensor *dst, const struct layout *dst_view,
                 struct tensor *src, const struct layout *src_view, bool writable,
                 struct error *error)
{
	const struct schedule *schedule = &copy->schedule;
	bool may_move = is_all_moves(copy) && !copy->only_reserves && writable && !dst_view &&
	                !src_view;
	struct pair *pair = &copy->pairs[copy->n_pairs++];

	*pair = (struct pair){ .dst.tensor = tensor_ref(dst), .src.tensor = tensor_ref(src) };
	storage_count_writer(dst->storage, 1);
	if (may_move && moves_add(&copy->moves, dst, src))
		return 0;
	if (set_view(&pair->dst, dst_view, error) < 0 ||
	    set_view(&pair->src, src_view, error) < 0 ||
	    schedule_pair(copy, pair, writable, error) < 0 ||
	    (schedule->buffer_bytes > 0 && want_buffer(copy, pair, error) < 0))
		return -1;

	pair->is_empty = schedule->n_elements == 0;
	copy->crosses_gpus |= crosses_gpus(pair);
	if (schedule->n_elements > 0 && copy->n_bytes <= SMALL_BYTES) {
		if (schedule->buffer_bytes > 0 ||
		    !device_is_host(execute_choose_device(&schedule->plan)))
			copy->n_bytes = INT64_MAX;
		else
			copy->n_bytes += plan_bytes(&schedule->plan);
	}
	return join_run(copy, pair, error);
}

void copy_job_add_need(struct copy_job *copy, struct tensor *tensor)
{
	copy->pairs[copy->n_pairs++] = (struct pair){ .dst.tensor = tensor_ref(tensor),
		                                      .src.tensor = tensor_ref(tensor),
		                                      .is_empty = tensor->storage->n_bytes == 0,
		                                      .only_reads = true };
}

/* Sets the next step, if there is one. */
static void advance(struct copy_job *copy)
{
	struct schedule *schedule = &copy->schedule;
	struct error checked_before;

	copy->has_step = copy->n_pairs_begun > 0 && schedule_next(schedule, &copy->step);
	while (!copy->has_step && copy->n_pairs_begun < copy->n_pairs) {
		const struct pair *pair = &copy->pairs[copy->n_pairs_begun++];

		if (pair->absorbed || pair->is_empty)
			continue;
		schedule_pair(copy, pair, true, &checked_before);
		if (schedule->buffer_bytes > 0)
			schedule->buffer.address =
				range_address(buffers_find(copy->buffers, schedule->buffer.device)
			                              ->allocation.range);
		copy->has_step = schedule_next(schedule, &copy->step);
	}
}

bool copy_job_is_small(const struct copy_job *copy)
{
	if (copy->moves.count > 0 && !device_is_host(copy->moves.device))
		return false;
	if (is_all_moves(copy))
		return copy->moves.n_bytes <= SMALL_MOVES_BYTES;
	return copy->n_bytes <= SMALL_BYTES - copy->moves.n_bytes;
}

void copy_job_run_small(struct copy_job *copy)
{
	if (copy->n_pairs > 0 && is_all_moves(copy)) {
		host_move(copy->moves.device, copy->moves.list, copy->moves.count);
		return;
	}
	for (advance(copy); copy->has_step; advance(copy))
		host_copy(&copy->step);
}

static struct segment *segment_of(const struct pair_side *side)
{
	return side->tensor->storage->range.segment;
}

struct segment *copy_job_find_dormant(const struct copy_job *copy)
{
	for (const struct pair *pair = copy->pairs + copy->moves.count;
	     pair < copy->pairs + copy->n_pairs; pair++) {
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

static bool has_step_for(const struct copy_job *copy, const struct stream *stream)
{
	return copy->has_step && execute_choose_device(&copy->step) == stream->device;
}

static int take_turn(struct job *job, struct stream *stream, struct error *error)
{
	struct copy_job *copy = CONTAINER_OF(job, struct copy_job, job);
	int64_t n_bytes = 0;

	for (int i = 0; i < TURN_STEPS && n_bytes < TURN_BYTES && has_step_for(copy, stream); i++) {
		if (!device_is_host(stream->device))
			pin_host_side(&copy->pairs[copy->n_pairs_begun - 1], stream->device);
		if (execute_queue(&copy->step, stream, error) < 0)
			return execute_wait(stream, -1, error);
		n_bytes += plan_bytes(&copy->step);
		advance(copy);
	}
	if (has_step_for(copy, stream))
		return JOB_QUEUED;
	return n_bytes > 0 ? execute_wait(stream, 0, error) : 0;
}

static int take_turn_of_moves(struct job *job, struct stream *stream, struct error *error)
{
	return moves_step(&CONTAINER_OF(job, struct copy_job, job)->moves, stream,
	                  device_is_host(stream->device) ? TURN_BYTES : GIB, error);
}

/* Once a lender has gone, nobody can vouch for what was read from its memory, or written there. */
static int check_lenders(const struct copy_job *copy, struct error *error)
{
	for (size_t i = copy->moves.count; i < copy->n_pairs; i++)
		if (segment_check_lender(segment_of(&copy->pairs[i].dst), error) < 0 ||
		    segment_check_lender(segment_of(&copy->pairs[i].src), error) < 0)
			return -1;
	return 0;
}

/* With no step to take, any worker will do: it just hands the job back. */
static void submit(struct copy_job *copy)
{
	struct heap *heap = copy->has_step ? heap_on(&copy->pairs[copy->n_pairs_begun - 1],
	                                             execute_choose_device(&copy->step))
	                                   : heap_of(&copy->pairs[0].dst);

	worker_submit(heap->segments->worker, &copy->job);
}

static void on_turns_taken(struct job *job, struct error *failure)
{
	struct copy_job *copy = CONTAINER_OF(job, struct copy_job, job);

	if (copy->refused || (!failure && check_lenders(copy, &job->error) < 0))
		failure = &job->error;
	if (failure || !copy->has_step)
		copy->done(copy, failure);
	else
		submit(copy);
}

static void allocate_or_submit(struct copy_job *copy);

static void on_allocated(struct allocation *allocation, struct error *failure)
{
	struct buffer *buffer = CONTAINER_OF(allocation, struct buffer, allocation);

	buffer->allocated = !failure;
	if (!failure) {
		allocate_or_submit(buffer->copy);
		return;
	}
	error_prefix(failure, "no buffer on %s for an overlap or a reshape",
	             device_text(allocation->heap->device).chars);
	buffer->copy->job.error = *failure;
	buffer->copy->refused = true;
	buffer->copy->starved = allocation->heap->device;
	buffer->copy->failed_pair = buffer->pair;
	submit(buffer->copy);
}

static void allocate_or_submit(struct copy_job *copy)
{
	struct buffer *buffer = copy->buffers;

	while (buffer && buffer->allocated)
		buffer = buffer->next;
	if (!buffer) {
		copy->refused = check_lenders(copy, &copy->job.error) < 0;
		if (!copy->refused && !copy->only_reserves)
			advance(copy);
		submit(copy);
		return;
	}
	buffer->allocation.done = on_allocated;
	allocation_start(&buffer->allocation);
}

static int reserve_staging(struct job *job, struct stream *stream UNUSED, struct error *error)
{
	struct copy_job *copy = CONTAINER_OF(job, struct copy_job, job);

	for (const struct pair *pair = copy->pairs; pair < copy->pairs + copy->n_pairs; pair++) {
		struct layout layout;
		struct operand dst;

		if (!crosses_gpus(pair))
			continue;
		dst = operand_of(&pair->dst, &layout);
		if (execute_reserve(&dst, heap_of(&pair->src)->device, error) < 0) {
			copy->starved = dst.device;
			copy->failed_pair = (size_t)(pair - copy->pairs);
			return -1;
		}
	}
	return 0;
}

static void on_staging_reserved(struct job *job, struct error *failure)
{
	struct copy_job *copy = CONTAINER_OF(job, struct copy_job, job);

	copy->crosses_gpus = false;
	if (failure)
		copy->done(copy, failure);
	else
		copy_job_start(copy, copy->done);
}

static void prepare_job(struct copy_job *copy,
                        void (*done)(struct copy_job *copy, struct error *failure))
{
	copy->done = done;
	copy->has_step = false;
	copy->refused = false;
	copy->job.step = take_turn;
	copy->job.finish = on_turns_taken;
}

void copy_job_start(struct copy_job *copy,
                    void (*done)(struct copy_job *copy, struct error *failure))
{
	prepare_job(copy, done);
	if (is_all_moves(copy)) {
		copy->job.step = take_turn_of_moves;
		submit(copy);
	} else if (copy->crosses_gpus) {
		copy->job.step = reserve_staging;
		copy->job.finish = on_staging_reserved;
		submit(copy);
	} else {
		allocate_or_submit(copy);
	}
}

void copy_job_refuse(struct copy_job *copy, const struct error *cause,
                     void (*done)(struct copy_job *copy, struct error *failure))
{
	prepare_job(copy, done);
	copy->job.error = *cause;
	copy->refused = true;
	submit(copy);
}

int copy_job_init(struct copy_job *copy, size_t max_pairs, bool reshape, struct error *error)
{
	copy->n_pairs = 0;
	copy->reshape = reshape;
	copy->buffers = NULL;
	copy->n_bytes = 0;
	copy->crosses_gpus = false;
	copy->only_reserves = false;
	copy->starved = NULL;
	copy->failed_pair = SIZE_MAX;
	copy->run = NULL;
	copy->n_pairs_begun = 0;
	copy->pairs = reallocarray(NULL, MAX(max_pairs, 1), sizeof(*copy->pairs));
	if (moves_init(&copy->moves, max_pairs, error) < 0)
		return -1;
	return copy->pairs ? 0 : error_no_memory(error);
}

void copy_job_deinit(struct copy_job *copy)
{
	for (size_t i = 0; i < copy->n_pairs; i++) {
		if (!copy->pairs[i].only_reads)
			storage_count_writer(copy->pairs[i].dst.tensor->storage, -1);
		tensor_unref(copy->pairs[i].dst.tensor);
		tensor_unref(copy->pairs[i].src.tensor);
		free(copy->pairs[i].dst.view);
		free(copy->pairs[i].src.view);
	}
	free(copy->pairs);
	moves_deinit(&copy->moves);
	buffers_free(copy->buffers);
}
