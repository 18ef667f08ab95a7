#include "src/plan/plan.h"

#include <stdlib.h>
#include <string.h>

void plan_side_init(struct plan_side *side, const struct operand *operand)
{
	const struct layout *layout = operand->layout;

	side->device = operand->device;
	side->dtype = layout->dtype;
	side->flags = layout->flags;
	side->address = operand->base + (uintptr_t)(layout->offset * dtype_size(layout->dtype));
}

/* Lines the shapes up at their last dimensions. The source repeats where its size is 1. */
static int broadcast(const struct layout *dst, const struct layout *src, struct plan *plan,
                     struct error *error)
{
	plan->rank = dst->rank;
	for (unsigned i = 0; i < MAX(dst->rank, src->rank); i++) {
		int64_t src_size = i < src->rank ? src->shape[src->rank - 1 - i] : 1;
		int64_t dst_size = i < dst->rank ? dst->shape[dst->rank - 1 - i] : 1;

		if (i >= dst->rank || (src_size != dst_size && src_size != 1))
			return error_set(error, ERROR_INVALID_ARGUMENT,
			                 "shape %s does not broadcast to %s",
			                 text_list(src->shape, src->rank).chars,
			                 text_list(dst->shape, dst->rank).chars);

		plan->shape[i] = dst_size;
		plan->dst.strides[i] = dst->strides[dst->rank - 1 - i] * dtype_size(dst->dtype);
		plan->src.strides[i] = src_size == 1 ? 0
		                                     : src->strides[src->rank - 1 - i] *
		                                               dtype_size(src->dtype);
	}
	return 0;
}

static void move_dimension(struct plan *plan, unsigned to, unsigned from)
{
	plan->shape[to] = plan->shape[from];
	plan->dst.strides[to] = plan->dst.strides[from];
	plan->src.strides[to] = plan->src.strides[from];
}

/* Drops dimensions of size 1, and sorts the others by the destination's stride, made positive. */
static void sort_dimensions(struct plan *plan)
{
	unsigned rank = 0;

	for (unsigned i = 0; i < plan->rank; i++) {
		int64_t size = plan->shape[i];
		int64_t dst_stride = plan->dst.strides[i];
		int64_t src_stride = plan->src.strides[i];
		unsigned place = rank;

		if (size == 1)
			continue;
		if (dst_stride < 0) {
			plan->dst.address += (uintptr_t)((size - 1) * dst_stride);
			plan->src.address += (uintptr_t)((size - 1) * src_stride);
			dst_stride = -dst_stride;
			src_stride = -src_stride;
		}
		for (; place > 0 && plan->dst.strides[place - 1] > dst_stride; place--)
			move_dimension(plan, place, place - 1);
		plan->shape[place] = size;
		plan->dst.strides[place] = dst_stride;
		plan->src.strides[place] = src_stride;
		rank++;
	}
	plan->rank = rank;
}

static void merge_dimensions(struct plan *plan)
{
	unsigned last = 0;

	for (unsigned i = 1; i < plan->rank; i++) {
		if (plan->dst.strides[i] == plan->shape[last] * plan->dst.strides[last] &&
		    plan->src.strides[i] == plan->shape[last] * plan->src.strides[last])
			plan->shape[last] *= plan->shape[i];
		else
			move_dimension(plan, ++last, i);
	}
	plan->rank = last + 1;
}

/* Makes the plan one dense row of @n_elements. */
static void make_row(struct plan *plan, int64_t n_elements)
{
	plan->n_elements = n_elements;
	plan->rank = 1;
	plan->shape[0] = n_elements;
	plan->dst.strides[0] = dtype_size(plan->dst.dtype);
	plan->src.strides[0] = dtype_size(plan->src.dtype);
}

void plan_simplify(struct plan *plan)
{
	plan->n_elements = 1;
	for (unsigned i = 0; i < plan->rank; i++)
		plan->n_elements *= plan->shape[i];

	if (plan->n_elements <= 1) {
		make_row(plan, plan->n_elements);
		return;
	}
	sort_dimensions(plan);
	merge_dimensions(plan);
}

/* Elements are surely apart if each stride steps over all that the smaller ones reach. */
static bool destination_may_overlap_itself(const struct plan *plan)
{
	int64_t reach = dtype_size(plan->dst.dtype);

	for (unsigned i = 0; i < plan->rank; i++) {
		if (plan->dst.strides[i] < reach)
			return true;
		reach += (plan->shape[i] - 1) * plan->dst.strides[i];
	}
	return false;
}

static bool sides_are_the_same_elements(const struct plan *plan)
{
	return plan->dst.device == plan->src.device && plan->dst.address == plan->src.address &&
	       !plan_converts(plan) &&
	       memcmp(plan->dst.strides, plan->src.strides, plan->rank * sizeof(int64_t)) == 0;
}

bool operands_overlap(const struct operand *a, const struct operand *b)
{
	struct span first = layout_span(a->layout);
	struct span second = layout_span(b->layout);

	return a->device == b->device &&
	       a->base + (uintptr_t)first.begin < b->base + (uintptr_t)second.end &&
	       b->base + (uintptr_t)second.begin < a->base + (uintptr_t)first.end;
}

int plan_copy(const struct operand *dst, const struct operand *src, struct plan *plan,
              struct error *error)
{
	plan_side_init(&plan->dst, dst);
	plan_side_init(&plan->src, src);
	if (!dtype_converts(plan->dst.dtype, plan->src.dtype))
		return error_set(error, ERROR_UNSUPPORTED, "there is no conversion from %s to %s",
		                 dtype_name(plan->src.dtype), dtype_name(plan->dst.dtype));
	if (broadcast(dst->layout, src->layout, plan, error) < 0)
		return -1;

	plan_simplify(plan);
	plan->job_bytes = plan->n_elements * dtype_size(plan->dst.dtype) +
	                  layout_count(src->layout) * dtype_size(plan->src.dtype);
	if (plan->n_elements == 0)
		return 0;

	if (destination_may_overlap_itself(plan))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the destination overlaps itself: its strides let elements share "
		                 "an address");
	if (sides_are_the_same_elements(plan))
		make_row(plan, 0);
	else if (operands_overlap(dst, src))
		return PLAN_SIDES_OVERLAP;
	return 0;
}

unsigned plan_source_inner(const struct plan *plan)
{
	const int64_t *strides = plan->src.strides;
	unsigned inner = 0;

	for (unsigned i = 1; i < plan->rank; i++)
		if (strides[i] != 0 && llabs(strides[i]) < llabs(strides[inner]))
			inner = i;
	return inner;
}

enum plan_kind plan_kind(const struct plan *plan)
{
	int64_t size = dtype_size(plan->dst.dtype);

	if (plan->rank == 1 && !plan_converts(plan) && plan->dst.strides[0] == size &&
	    plan->src.strides[0] == size)
		return PLAN_DENSE;
	return plan_source_inner(plan) == 0 ? PLAN_ROWS : PLAN_TRANSPOSE;
}

void plan_through(const struct plan *plan, const struct plan_side *buffer,
                  const struct plan_side *like, struct plan *fill, struct plan *drain)
{
	struct plan_side middle = *buffer;

	middle.flags = 0;
	*fill = *plan;
	*drain = *plan;
	for (unsigned i = 0; i < plan->rank; i++) {
		int64_t step = llabs(like->strides[i]);

		/* What the source only repeats is carried once, and repeated when drained. */
		if (plan->src.strides[i] == 0) {
			fill->shape[i] = 1;
			middle.strides[i] = 0;
			continue;
		}
		middle.strides[i] = dtype_size(middle.dtype);
		for (unsigned j = 0; j < plan->rank; j++) {
			int64_t other = llabs(like->strides[j]);

			if (plan->src.strides[j] != 0 && (other < step || (other == step && j < i)))
				middle.strides[i] *= plan->shape[j];
		}
	}

	fill->dst = middle;
	drain->src = middle;
	plan_simplify(fill);
	plan_simplify(drain);
}

enum dtype plan_transfer_dtype(const struct plan *plan)
{
	return dtype_size(plan->dst.dtype) < dtype_size(plan->src.dtype) ? plan->dst.dtype
	                                                                 : plan->src.dtype;
}
