/* A plan is cut into chunks for the threads, and a chunk into planes for the kernels. */
#include "src/device/host/copy.h"

#include <string.h>

#include "src/device/host/processor.h"
#include "src/device/host/transpose.h"
#include "src/plan/chunks.h"

#define CHUNK_BYTES (4 * MIB)
/* Handing less to a thread that is awake takes longer than copying it. */
#define BRIEF_CHUNK_BYTES (96 * KIB)

/* Fewer chunks would be too little to time. */
#define TRIAL_MIN_CHUNKS 8

/* A plane of fewer elements costs more to set up than to copy. */
#define SMALL_PLANE_ELEMENTS 64

struct job {
	struct recipe recipe;
	struct conversion conversion;
	struct chunks chunks;
	struct habit_trial trial;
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

static void recipe_set_habits(struct recipe *recipe, struct host_habits habits)
{
	recipe->habits = habits;
	recipe->streams = recipe->is_large && habits.streams_rows;
}

/* The answers go in turns of two, so that neither always follows the other. */
static void try_chunk(void *context, int64_t index)
{
	struct job *job = context;
	bool is_other = (index + 1) / 2 % 2;
	struct recipe recipe = job->recipe;
	int64_t start_ns = now_ns();
	struct plan chunk;

	recipe_set_habits(&recipe, habit_trial_answer(&job->trial, recipe.habits, is_other));
	chunks_get(&job->chunks, index, &chunk);
	copy_on_this_thread(&chunk, &recipe);
	job->trial.n_elements[is_other] += chunk.n_elements;
	job->trial.time_ns[is_other] += now_ns() - start_ns;
}

/* The question whose answer matters to this plan, or HABIT_END. */
static enum habit_question find_question(const struct plan *plan)
{
	if (plan_kind(plan) != PLAN_TRANSPOSE)
		return HABIT_STREAMS_ROWS;
	return !plan_converts(plan) && dtype_size(plan->dst.dtype) <= 4 ? HABIT_BAND_BYTES
	                                                                : HABIT_END;
}

static void run_large(struct thread_pool *pool, const struct plan *plan, struct job *job,
                      bool may_try)
{
	enum habit_question question = find_question(plan);

	if (!may_try || !job->recipe.is_large || job->chunks.count < TRIAL_MIN_CHUNKS ||
	    question == HABIT_END || !habit_is_open(question)) {
		thread_pool_run(pool, job->chunks.count, copy_chunk, job);
		return;
	}
	job->trial = (struct habit_trial){ .question = question };
	thread_pool_run(pool, job->chunks.count, try_chunk, job);
	habit_trial_end(&job->trial);
}

/* A transpose's scattered writes gain from streaming even while they would fit the cache. */
static bool is_large(const struct plan *plan, struct host_habits habits)
{
	return plan->job_bytes > habits.cache_bytes / (plan_kind(plan) == PLAN_TRANSPOSE ? 4 : 1);
}

static void copy(struct thread_pool *pool, const struct plan *plan,
                 const struct host_kernels *kernels, struct host_habits habits, bool may_try)
{
	int64_t n_bytes = plan_bytes(plan);
	int64_t n_threads = thread_pool_size(pool);
	struct job job;

	job.recipe = (struct recipe){
		.kernels = kernels,
		.dst_size = dtype_size(plan->dst.dtype),
		.src_size = dtype_size(plan->src.dtype),
		.is_large = is_large(plan, habits),
	};
	job.recipe.prefetches = job.recipe.is_large ||
	                        (n_bytes >= HOST_PARALLEL_BYTES && plan_kind(plan) != PLAN_DENSE);
	recipe_set_habits(&job.recipe, habits);
	if (plan_converts(plan)) {
		conversion_init(&job.conversion, plan, kernels);
		job.recipe.conversion = &job.conversion;
	}

	if (n_bytes >= HOST_PARALLEL_BYTES) {
		chunks_init(&job.chunks, plan, MIN(CHUNK_BYTES, n_bytes / 4 / n_threads));
		run_large(pool, plan, &job, may_try);
	} else if (n_bytes >= 2 * BRIEF_CHUNK_BYTES && n_threads > 1) {
		chunks_init(&job.chunks, plan, MAX(BRIEF_CHUNK_BYTES, n_bytes / n_threads) * 9 / 8);
		thread_pool_run_briefly(pool, job.chunks.count, copy_chunk, &job);
	} else if (n_bytes > 0) {
		copy_on_this_thread(plan, &job.recipe);
	}
}

void host_copy_with_kernels(struct thread_pool *pool, const struct plan *plan,
                            const struct host_kernels *kernels, struct host_habits habits)
{
	copy(pool, plan, kernels, habits, false);
}

void host_copy_on_pool(struct thread_pool *pool, const struct plan *plan)
{
	if (plan_bytes(plan) < 2 * BRIEF_CHUNK_BYTES && plan_kind(plan) == PLAN_DENSE) {
		if (plan->n_elements > 0)
			memcpy((void *)plan->dst.address, (const void *)plan->src.address,
			       (size_t)plan_bytes(plan));
		return;
	}
	copy(pool, plan, host_kernels_default(), habits_default(), true);
}
