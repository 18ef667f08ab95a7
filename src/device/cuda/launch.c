#include "src/device/cuda/launch.h"

#include <inttypes.h>

/* A transpose with a shorter side than this would leave most of each tile empty. */
#define TILED_MIN_SIZE 16

_Static_assert(KERNEL_MAX_RANK == LAYOUT_MAX_RANK, "the kernels take any plan");
_Static_assert(sizeof(struct kernel_arguments) <= 4 * KIB, "the driver takes no more");

static enum dtype dtype_of_width(int64_t n_bytes)
{
	static const enum dtype dtypes[] = {
		[1] = DTYPE_UINT8,  [2] = DTYPE_UINT16,      [4] = DTYPE_UINT32,
		[8] = DTYPE_UINT64, [16] = DTYPE_COMPLEX128,
	};

	return dtypes[n_bytes];
}

/* The first of the kernels for a plan's dtypes and flags. */
static unsigned find_kernels(const struct plan *plan)
{
#define X(walk, dst, src) { DTYPE_##dst, DTYPE_##src },
	static const enum dtype pairs[KERNEL_COUNT][2] = { KERNELS(X) };
#undef X
	enum dtype dst = plan->dst.dtype;
	enum dtype src = plan->src.dtype;

	if (!plan_converts(plan))
		dst = src = dtype_of_width(dtype_size(dst));
	else if (plan->dst.flags != 0 || plan->src.flags != 0)
		return KERNEL_INDEX_strided_ANY_ANY;

	for (unsigned i = 0; i < KERNEL_INDEX_strided_ANY_ANY; i += KERNEL_WALK_COUNT)
		if (pairs[i][0] == dst && pairs[i][1] == src)
			return i;
	return KERNEL_INDEX_strided_ANY_ANY;
}

/* Of an element, as the kernel holds it. */
static int64_t wider_size(const struct plan *plan)
{
	if (find_kernels(plan) == KERNEL_INDEX_strided_ANY_ANY)
		return KERNEL_VECTOR_BYTES;
	return MAX(dtype_size(plan->dst.dtype), dtype_size(plan->src.dtype));
}

static struct scalar_type type_of(const struct plan_side *side)
{
	return scalar_type_of(side->dtype, side->flags & LAYOUT_CONJUGATE,
	                      side->flags & LAYOUT_NEGATE);
}

/* Whether a side is dense along @inner, with every row starting on a packet of @n_lanes. */
static bool side_has_packets(const struct plan *plan, const struct plan_side *side, unsigned inner,
                             int64_t n_lanes)
{
	int64_t size = dtype_size(side->dtype);
	uint64_t offsets = side->address;

	for (unsigned i = 0; i < plan->rank; i++)
		if (i != inner)
			offsets |= (uint64_t)side->strides[i];
	return side->strides[inner] == size && offsets % (uint64_t)(n_lanes * size) == 0;
}

static bool has_packets(const struct plan *plan, unsigned src_inner, int64_t n_lanes)
{
	return side_has_packets(plan, &plan->dst, 0, n_lanes) &&
	       side_has_packets(plan, &plan->src, src_inner, n_lanes);
}

/* Without a conversion, neighbours that stay together can move as one wider element. */
static void widen_elements(struct plan *plan)
{
	int64_t size = dtype_size(plan->dst.dtype);

	if (plan_converts(plan))
		return;

	for (int64_t n_lanes = KERNEL_VECTOR_BYTES / size; n_lanes > 1; n_lanes /= 2) {
		if (plan->shape[0] % n_lanes == 0 && has_packets(plan, 0, n_lanes)) {
			plan->dst.dtype = plan->src.dtype = dtype_of_width(n_lanes * size);
			plan->dst.strides[0] = plan->src.strides[0] = n_lanes * size;
			plan->shape[0] /= n_lanes;
			plan_simplify(plan);
			return;
		}
	}
}

/* A dimension of the plan, in steps of @step elements. */
static struct kernel_dimension dimension_of(const struct plan *plan, unsigned i, int64_t step)
{
	uint64_t size = (uint64_t)divide_up(plan->shape[i], step);
	uint32_t shift = 0;

	while (UINT64_C(1) << shift < size)
		shift++;
	return (struct kernel_dimension){
		.dst_stride = plan->dst.strides[i] * step,
		.src_stride = plan->src.strides[i] * step,
		.size = (uint32_t)size,
		.multiplier = (uint32_t)((((UINT64_C(1) << shift) - size) << 32) / size + 1),
		.shift = shift,
	};
}

/*
 * Walks dimension @first, then @second unless it is the same, both in steps of @step; then the
 * others. Returns how many steps that makes.
 */
static uint32_t launch_init(struct launch *launch, const struct plan *plan, enum kernel_walk walk,
                            unsigned first, unsigned second, int64_t step)
{
	struct kernel_arguments *arguments = &launch->arguments;
	uint32_t count = 1;

	launch->kernel = find_kernels(plan) + walk;
	*arguments = (struct kernel_arguments){
		.dst = plan->dst.address,
		.src = plan->src.address,
		.dst_type = type_of(&plan->dst),
		.src_type = type_of(&plan->src),
	};

	arguments->dimensions[arguments->rank++] = dimension_of(plan, first, step);
	if (second != first)
		arguments->dimensions[arguments->rank++] = dimension_of(plan, second, step);
	for (unsigned i = 0; i < plan->rank; i++)
		if (i != first && i != second)
			arguments->dimensions[arguments->rank++] = dimension_of(plan, i, 1);

	for (unsigned i = 0; i < arguments->rank; i++)
		count *= arguments->dimensions[i].size;
	return count;
}

static void launch_strided(struct launch *launch, const struct plan *plan, unsigned inner,
                           int64_t n_lanes)
{
	enum kernel_walk walk = n_lanes > 1 ? KERNEL_STRIDED_VECTOR : KERNEL_STRIDED;
	uint32_t n_packets = launch_init(launch, plan, walk, inner, inner, n_lanes);

	launch->arguments.n_packets = n_packets;
	launch->n_blocks = (uint32_t)divide_up(n_packets, KERNEL_THREADS * KERNEL_STRIDED_STEPS);
}

static void launch_transpose(struct launch *launch, const struct plan *plan)
{
	int64_t n_lanes = KERNEL_VECTOR_BYTES / wider_size(plan);
	unsigned inner = plan_source_inner(plan);
	bool vector;

	/* With the short side innermost, a warp still covers a few long runs on the other. */
	if (MIN(plan->shape[0], plan->shape[inner]) < TILED_MIN_SIZE) {
		launch_strided(launch, plan, plan->shape[inner] < plan->shape[0] ? inner : 0, 1);
		return;
	}

	vector = plan->shape[0] % n_lanes == 0 && plan->shape[inner] % n_lanes == 0 &&
	         has_packets(plan, inner, n_lanes);
	launch->n_blocks = launch_init(launch, plan, vector ? KERNEL_TILED_VECTOR : KERNEL_TILED, 0,
	                               inner,
	                               KERNEL_TILE_EDGE(wider_size(plan), vector ? n_lanes : 1));
	launch->arguments.dst_inner = dimension_of(plan, 0, 1);
	launch->arguments.src_inner = dimension_of(plan, inner, 1);
}

/* The same @n_elements of every row, from @start on. */
static struct plan cut_rows(const struct plan *plan, int64_t start, int64_t n_elements)
{
	struct plan part = *plan;

	part.shape[0] = n_elements;
	part.dst.address += (uintptr_t)(start * plan->dst.strides[0]);
	part.src.address += (uintptr_t)(start * plan->src.strides[0]);
	return part;
}

/* Rows go as vectors if both sides reach a vector's boundary at the same element. */
static size_t launch_rows(struct launch *launches, const struct plan *plan)
{
	int64_t size = dtype_size(plan->dst.dtype);
	int64_t n_lanes = KERNEL_VECTOR_BYTES / wider_size(plan);
	int64_t n_head = (int64_t)(-plan->dst.address % (uint64_t)(n_lanes * size)) / size;
	int64_t n_body = (plan->shape[0] - n_head) / n_lanes * n_lanes;
	int64_t n_tail = plan->shape[0] - n_head - n_body;
	struct plan part = cut_rows(plan, n_head, n_body);
	size_t n_launches = 0;

	if (n_body <= 0 || !has_packets(&part, 0, n_lanes)) {
		launch_strided(launches, plan, 0, 1);
		return 1;
	}

	launch_strided(&launches[n_launches++], &part, 0, n_lanes);
	if (n_head > 0) {
		part = cut_rows(plan, 0, n_head);
		launch_strided(&launches[n_launches++], &part, 0, 1);
	}
	if (n_tail > 0) {
		part = cut_rows(plan, n_head + n_body, n_tail);
		launch_strided(&launches[n_launches++], &part, 0, 1);
	}
	return n_launches;
}

static int check_alignment(const struct plan_side *side, struct error *error)
{
	if (side->address % (uint64_t)dtype_size(side->dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "GPU address %#" PRIxPTR " is not aligned for %s", side->address,
		                 dtype_name(side->dtype));
	return 0;
}

int launch_check(const struct plan *plan, struct error *error)
{
	if (check_alignment(&plan->dst, error) < 0)
		return -1;
	return check_alignment(&plan->src, error);
}

size_t launch_choose(const struct plan *plan, struct launch launches[LAUNCH_MAX_COUNT])
{
	struct plan widened = *plan;

	widen_elements(&widened);
	if (plan_kind(&widened) != PLAN_TRANSPOSE)
		return launch_rows(launches, &widened);

	launch_transpose(launches, &widened);
	return 1;
}
