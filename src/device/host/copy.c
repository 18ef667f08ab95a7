/* A plan is cut into chunks for the threads, and a chunk into planes for the kernels. */
#include "src/device/host/copy.h"

#include "src/device/host/processor.h"
#include "src/device/host/transpose.h"
#include "src/plan/chunks.h"

#define CHUNK_BYTES (4 * MIB)

/* A larger result would not stay in the cache, so reading its lines in first is wasted. */
#define STREAM_BYTES (4 * MIB)

/* A plane of fewer elements costs more to set up than to copy. */
#define SMALL_PLANE_ELEMENTS 64

struct job {
	struct recipe recipe;
	struct conversion conversion;
	struct chunks chunks;
};

/* Counts through the dimensions that are outside the plane. */
struct odometer {
	const struct plan *plan;
	unsigned row_dimension;
	int64_t index[LAYOUT_MAX_RANK];
};

/* Moves @plane to the next place, or returns false after the last. */
static bool odometer_advance(struct odometer *odometer, struct plane *plane)
{
	const struct plan *plan = odometer->plan;

	for (unsigned i = 1; i < plan->rank; i++) {
		int64_t n_steps;

		if (i == odometer->row_dimension)
			continue;
		n_steps = odometer->index[i] + 1 < plan->shape[i] ? 1 : -odometer->index[i];
		odometer->index[i] += n_steps;
		plane->dst.start += n_steps * plan->dst.strides[i];
		plane->src.start += n_steps * plan->src.strides[i];
		if (n_steps == 1)
			return true;
	}
	return false;
}

/* The dimension that makes planes with dimension 0, or 0 if there is no other. */
static unsigned choose_row_dimension(const struct plan *plan, bool *transposes)
{
	unsigned inner = plan_source_inner(plan);
	unsigned chosen = inner == 0 && plan->rank > 1 ? 1 : inner;
	bool small = plan->shape[0] * plan->shape[chosen] < SMALL_PLANE_ELEMENTS;

	*transposes = inner != 0 && !small;
	for (unsigned i = 1; small && i < plan->rank; i++)
		if (plan->shape[i] > plan->shape[chosen])
			chosen = i;
	return chosen;
}

static struct grid grid_of(const struct plan_side *side, unsigned row_dimension)
{
	return (struct grid){ (char *)side->address, side->strides[0],
		              side->strides[row_dimension] };
}

static void copy_planes(const struct plan *plan, const struct recipe *recipe)
{
	bool transposes;
	unsigned rows = choose_row_dimension(plan, &transposes);
	struct odometer odometer = { .plan = plan, .row_dimension = rows };
	struct plane next = { grid_of(&plan->dst, rows), grid_of(&plan->src, rows), plan->shape[0],
		              rows == 0 ? 1 : plan->shape[rows] };
	bool more;

	do {
		struct plane plane = next;

		more = odometer_advance(&odometer, &next);
		if (transposes)
			plane_transpose(&plane, recipe, more ? next.src.start : NULL);
		else
			plane_copy(&plane, recipe);
	} while (more);
}

static void copy_on_this_thread(const struct plan *plan, const struct recipe *recipe)
{
	if (recipe->conversion) {
		processor_float_mode saved = processor_reset_float_mode();

		copy_planes(plan, recipe);
		processor_restore_float_mode(saved);
	} else {
		copy_planes(plan, recipe);
	}
	if (recipe->is_large)
		processor_fence();
}

static void copy_chunk(void *context, int64_t index)
{
	const struct job *job = context;
	struct plan chunk;

	chunks_get(&job->chunks, index, &chunk);
	copy_on_this_thread(&chunk, &job->recipe);
}

void host_copy_with_kernels(struct thread_pool *pool, const struct plan *plan,
                            const struct host_kernels *kernels, struct host_habits habits)
{
	int64_t dst_size = dtype_size(plan->dst.dtype);
	int64_t src_size = dtype_size(plan->src.dtype);
	int64_t n_bytes = plan_bytes(plan);
	struct job job;

	job.recipe = (struct recipe){
		.kernels = kernels,
		.dst_size = dst_size,
		.src_size = src_size,
		.habits = habits,
		.is_large = n_bytes >= STREAM_BYTES,
		.streams = n_bytes >= STREAM_BYTES && habits.streams_rows,
		.prefetches = n_bytes >= HOST_PARALLEL_BYTES,
	};
	if (plan_converts(plan)) {
		conversion_init(&job.conversion, plan, kernels);
		job.recipe.conversion = &job.conversion;
	}
	if (n_bytes >= HOST_PARALLEL_BYTES) {
		chunks_init(&job.chunks, plan,
		            MIN(CHUNK_BYTES, n_bytes / 4 / thread_pool_size(pool)));
		thread_pool_run(pool, job.chunks.count, copy_chunk, &job);
	} else if (n_bytes > 0) {
		copy_on_this_thread(plan, &job.recipe);
	}
}

void host_copy_on_pool(struct thread_pool *pool, const struct plan *plan)
{
	host_copy_with_kernels(pool, plan, host_kernels_default(), host_habits_default());
}
