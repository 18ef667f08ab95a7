#include "src/plan/schedule.h"

#include <inttypes.h>
#include <string.h>

/* About a millisecond of work, after which other copies get their turn. */
#define HOST_STEP_BYTES (32 * MIB)
#define GPU_STEP_BYTES GIB

static void start_plan(struct schedule *schedule)
{
	const struct plan *plan = &schedule->plan;
	bool within_gpu = plan->dst.device == plan->src.device && !device_is_host(plan->dst.device);

	chunks_init(&schedule->chunks, plan, within_gpu ? GPU_STEP_BYTES : HOST_STEP_BYTES);
	schedule->n_chunks_done = 0;
}

static void walk_from_plan(struct walk *walk, const struct plan *plan, const struct plan_side *side)
{
	walk->rank = plan->rank;
	walk->side = *side;
	memcpy(walk->shape, plan->shape, plan->rank * sizeof(int64_t));
}

static void walk_from_operand(struct walk *walk, const struct operand *operand)
{
	const struct layout *layout = operand->layout;

	plan_side_init(&walk->side, operand);
	walk->rank = layout->rank;
	for (unsigned i = 0; i < layout->rank; i++) {
		walk->shape[i] = layout->shape[layout->rank - 1 - i];
		walk->side.strides[i] = layout->strides[layout->rank - 1 - i] *
		                        dtype_size(layout->dtype);
	}
}

void schedule_size_window(struct schedule *schedule, int64_t max_bytes)
{
	int64_t size = dtype_size(schedule->buffer.dtype);

	schedule->window_elements = schedule->is_bounded
	                                    ? MIN(schedule->n_elements, max_bytes / size)
	                                    : schedule->n_elements;
	schedule->buffer_bytes = (uint64_t)(schedule->window_elements * size);
}

/* The walks are set. */
static void use_buffer(struct schedule *schedule, bool bounded)
{
	struct plan ends = { .dst = schedule->dst.side, .src = schedule->src.side };
	enum dtype dtype = plan_transfer_dtype(&ends);

	schedule->buffer = (struct plan_side){
		.device = device_is_host(ends.dst.device) ? ends.dst.device : ends.src.device,
		.dtype = dtype,
	};
	schedule->is_bounded = bounded;
	schedule_size_window(schedule, SCHEDULE_WINDOW_BYTES);
	schedule->n_passes_done = 0;
	schedule->n_passed = 0;
	schedule->chunks.count = 0;
	schedule->n_chunks_done = 0;
}

/* A plan walks its destination by rising address, and so too a source with the same strides. */
static bool is_shift(const struct plan *plan)
{
	return dtype_size(plan->dst.dtype) == dtype_size(plan->src.dtype) &&
	       memcmp(plan->dst.strides, plan->src.strides, plan->rank * sizeof(int64_t)) == 0;
}

static int schedule_plan(struct schedule *schedule, const struct operand *dst,
                         const struct operand *src, struct error *error)
{
	const struct plan *plan = &schedule->plan;
	int r = plan_copy(dst, src, &schedule->plan, error);

	if (r < 0)
		return r;

	schedule->n_elements = plan->n_elements;
	if (r != PLAN_SIDES_OVERLAP) {
		start_plan(schedule);
		return 0;
	}

	walk_from_plan(&schedule->dst, plan, &plan->dst);
	walk_from_plan(&schedule->src, plan, &plan->src);
	schedule->backwards = plan->dst.address > plan->src.address;
	use_buffer(schedule, is_shift(plan));
	return 0;
}

void schedule_read_first(struct schedule *schedule)
{
	const struct plan *plan = &schedule->plan;

	if (schedule->n_elements == 0)
		return;
	if (schedule->buffer_bytes == 0) {
		walk_from_plan(&schedule->dst, plan, &plan->dst);
		walk_from_plan(&schedule->src, plan, &plan->src);
		schedule->backwards = false;
	}
	use_buffer(schedule, false);
}

static int schedule_reshape(struct schedule *schedule, const struct operand *dst,
                            const struct operand *src, struct error *error)
{
	struct layout dst_layout = *dst->layout;
	struct layout src_layout = *src->layout;
	struct operand to = { dst->device, dst->base, &dst_layout };
	struct operand from = { src->device, src->base, &src_layout };

	if (layout_count(&dst_layout) != layout_count(&src_layout))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a reshape needs equal element counts, not %" PRId64
		                 " and %" PRId64,
		                 layout_count(&dst_layout), layout_count(&src_layout));
	if (layout_match_shapes(&dst_layout, &src_layout))
		return schedule_plan(schedule, &to, &from, error);

	/*
	 * The planner checks the dtypes and the destination, given any one element as the
	 * source.
	 */
	src_layout.rank = 0;
	if (plan_copy(dst, &from, &schedule->plan, error) < 0)
		return -1;

	schedule->n_elements = layout_count(dst->layout);
	walk_from_operand(&schedule->dst, dst);
	walk_from_operand(&schedule->src, src);
	schedule->backwards = false;
	use_buffer(schedule, !operands_overlap(dst, src));
	return 0;
}

int schedule_init(struct schedule *schedule, const struct operand *dst, const struct operand *src,
                  bool writable, bool reshape, struct error *error)
{
	schedule->buffer_bytes = 0;
	if (!writable)
		error_set(error, ERROR_PERMISSION_DENIED,
		          "the destination is read-only: open or share it as writable");
	else if ((reshape ? schedule_reshape : schedule_plan)(schedule, dst, src, error) == 0)
		return 0;

	return error_prefix(error, "cannot copy %s to %s", layout_text(src->layout).chars,
	                    layout_text(dst->layout).chars);
}

/*
 * Gives @plan the shape, and @side the place, of the largest box that starts at the walk's @first
 * element and has at most @most of them. Returns how many it has.
 */
static int64_t walk_box(const struct walk *walk, int64_t first, int64_t most, struct plan *plan,
                        struct plan_side *side)
{
	int64_t n_inner = 1;
	int64_t rest = first;
	unsigned last = 0;

	for (; last + 1 < walk->rank; last++) {
		int64_t n_whole = n_inner * walk->shape[last];

		if (first % n_whole != 0 || n_whole > most)
			break;
		plan->shape[last] = walk->shape[last];
		n_inner = n_whole;
	}
	plan->rank = last + 1;
	plan->shape[last] = MIN(walk->shape[last] - first / n_inner % walk->shape[last],
	                        most / n_inner);

	*side = walk->side;
	for (unsigned i = 0; i < walk->rank; rest /= walk->shape[i++])
		side->address += (uintptr_t)(rest % walk->shape[i] * side->strides[i]);
	return n_inner * plan->shape[last];
}

/* Moves on to the next box of the pass under way, or returns false if all passes are done. */
static bool plan_next_box(struct schedule *schedule)
{
	int64_t n_windows = divide_up(schedule->n_elements, schedule->window_elements);
	int64_t index = schedule->n_passes_done / 2;
	int64_t start = (schedule->backwards ? n_windows - 1 - index : index) *
	                schedule->window_elements;
	int64_t n_left = MIN(schedule->window_elements, schedule->n_elements - start) -
	                 schedule->n_passed;
	bool drains = schedule->n_passes_done % 2;
	struct plan *plan = &schedule->plan;
	struct plan_side *buffer = drains ? &plan->src : &plan->dst;
	int64_t stride = dtype_size(schedule->buffer.dtype);
	int64_t count;

	if (index == n_windows)
		return false;

	count = walk_box(drains ? &schedule->dst : &schedule->src, start + schedule->n_passed,
	                 n_left, plan, drains ? &plan->dst : &plan->src);
	*buffer = schedule->buffer;
	buffer->address += (uintptr_t)(schedule->n_passed * stride);
	for (unsigned i = 0; i < plan->rank; stride *= plan->shape[i++])
		buffer->strides[i] = stride;
	plan_simplify(plan);
	start_plan(schedule);

	schedule->n_passed = count == n_left ? 0 : schedule->n_passed + count;
	schedule->n_passes_done += count == n_left;
	return true;
}

bool schedule_next(struct schedule *schedule, struct plan *step)
{
	if (schedule->n_chunks_done == schedule->chunks.count &&
	    (schedule->buffer_bytes == 0 || !plan_next_box(schedule)))
		return false;

	chunks_get(&schedule->chunks, schedule->n_chunks_done++, step);
	return true;
}
