/*
 * The caller of a loop always works on it, so a loop finishes even if no helper could be started
 * or all are busy. A loop lives on its caller's stack until the last helper has left it.
 */
#include "src/base/thread_pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <utlist.h>

#include "src/base/thread.h"

/* About what it costs to sleep and be woken. */
#define POLL_NS 50000

struct loop {
	void (*task)(void *context, int64_t index);
	void *context;
	int64_t n_tasks;
	atomic_int_fast64_t next_index;
	atomic_uint n_helpers; /* changed under the lock, but polled without it */
	struct loop *prev, *next;
};

struct thread_pool {
	pthread_mutex_t lock;
	pthread_cond_t loop_added;
	pthread_cond_t helper_left;
	struct loop *loops;
	bool stopping;
	unsigned n_threads;
	unsigned n_helpers;
	pthread_t helpers[];
};

static void loop_work(struct loop *loop)
{
	int64_t index;

	while ((index = atomic_fetch_add(&loop->next_index, 1)) < loop->n_tasks)
		loop->task(loop->context, index);
}

/* The helpers are on their last tasks, which are usually over sooner than a sleep would be. */
static void loop_poll_for_helpers(const struct loop *loop)
{
	int64_t deadline_ns = now_ns() + POLL_NS;

	while (loop->n_helpers > 0 && now_ns() < deadline_ns)
		continue;
}

static struct loop *find_unfinished_loop(struct thread_pool *pool)
{
	struct loop *loop;

	DL_FOREACH(pool->loops, loop)
		if (atomic_load(&loop->next_index) < loop->n_tasks)
			return loop;
	return NULL;
}

static void *helper_main(void *argument)
{
	struct thread_pool *pool = argument;

	pthread_mutex_lock(&pool->lock);
	while (!pool->stopping) {
		struct loop *loop = find_unfinished_loop(pool);

		if (!loop) {
			pthread_cond_wait(&pool->loop_added, &pool->lock);
			continue;
		}
		loop->n_helpers++;
		pthread_mutex_unlock(&pool->lock);
		loop_work(loop);
		pthread_mutex_lock(&pool->lock);
		if (--loop->n_helpers == 0)
			pthread_cond_broadcast(&pool->helper_left);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static void start_helpers(struct thread_pool *pool, int64_t n_wanted)
{
	struct error ignored;

	while (pool->n_helpers < n_wanted &&
	       thread_start("tcopy-copy", helper_main, pool, &pool->helpers[pool->n_helpers],
	                    &ignored) == 0)
		pool->n_helpers++;
}

int thread_pool_new(unsigned n_threads, struct thread_pool **poolp, struct error *error)
{
	struct thread_pool *pool = calloc(1, sizeof(*pool) + n_threads * sizeof(pthread_t));

	if (!pool)
		return error_no_memory(error);

	pool->n_threads = n_threads;
	thread_pool_reset(pool);
	*poolp = pool;
	return 0;
}

void thread_pool_reset(struct thread_pool *pool)
{
	*pool = (struct thread_pool){ .n_threads = pool->n_threads };
	pthread_mutex_init(&pool->lock, NULL);
	pthread_cond_init(&pool->loop_added, NULL);
	pthread_cond_init(&pool->helper_left, NULL);
}

void thread_pool_free(struct thread_pool *pool)
{
	if (!pool)
		return;

	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->loop_added);
	pthread_mutex_unlock(&pool->lock);
	for (unsigned i = 0; i < pool->n_helpers; i++)
		pthread_join(pool->helpers[i], NULL);

	pthread_cond_destroy(&pool->helper_left);
	pthread_cond_destroy(&pool->loop_added);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

unsigned thread_pool_size(const struct thread_pool *pool)
{
	return pool->n_threads;
}

void thread_pool_run(struct thread_pool *pool, int64_t n_tasks,
                     void (*task)(void *context, int64_t index), void *context)
{
	struct loop loop = { .task = task, .context = context, .n_tasks = n_tasks };
	int64_t n_helpers = MIN(n_tasks, pool->n_threads) - 1;

	if (n_helpers <= 0) {
		loop_work(&loop);
		return;
	}

	pthread_mutex_lock(&pool->lock);
	start_helpers(pool, n_helpers);
	DL_APPEND(pool->loops, &loop);
	pthread_mutex_unlock(&pool->lock);
	for (int64_t i = 0; i < n_helpers; i++)
		pthread_cond_signal(&pool->loop_added);

	loop_work(&loop);
	loop_poll_for_helpers(&loop);

	pthread_mutex_lock(&pool->lock);
	DL_DELETE(pool->loops, &loop);
	while (loop.n_helpers > 0)
		pthread_cond_wait(&pool->helper_left, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
}
