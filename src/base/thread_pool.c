/*
 * The caller of a loop always works on it, so a loop finishes even if no helper could be started
 * or all are busy. It offers the loop to the free helpers, and at the end takes back the offers
 * that nobody took. A loop lives on its caller's stack until the last helper has left it.
 *
 * Each thread starts on its own share of the tasks, and then helps with the others'. So a loop that
 * is repeated finds its memory in the same cores' caches.
 */
#include "src/base/thread_pool.h"

#include <sched.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdlib.h>

#include "src/base/spin.h"
#include "src/base/thread.h"

#define LINE_BYTES 64
#define MAX_SHARES 16
/* A thread that spins lets others have its core this often. */
#define YIELD_NS 10000

struct share {
	alignas(LINE_BYTES) _Atomic int64_t next;
	int64_t end;
};

struct loop {
	void (*task)(void *context, int64_t index);
	void *context;
	unsigned n_shares;
	atomic_uint n_helpers; /* that have an offer, or are at work */
	struct share shares[MAX_SHARES];
};

/* Any other state is the address of the loop on offer. */
enum {
	HELPER_SPINNING,
	HELPER_ASLEEP,
	HELPER_WORKING,
	HELPER_STOPPED
};

struct helper {
	alignas(LINE_BYTES) atomic_uintptr_t state;
	struct thread_pool *pool;
	sem_t alarm; /* posted by whoever ends HELPER_ASLEEP */
	pthread_t thread;
};

struct thread_pool {
	unsigned n_threads;
	atomic_uint n_helpers;
	atomic_uint n_sleeping_callers;
	pthread_mutex_t lock; /* for starting helpers, and for a caller's sleep */
	pthread_cond_t helper_left;
	alignas(LINE_BYTES) _Atomic int64_t last_end_ns; /* of a brief loop */
	struct helper helpers[];
};

static void loop_work(struct loop *loop, unsigned first_share)
{
	for (unsigned i = 0; i < loop->n_shares; i++) {
		struct share *share = &loop->shares[(first_share + i) % loop->n_shares];
		int64_t index;

		while (share->next < share->end && (index = share->next++) < share->end)
			loop->task(loop->context, index);
	}
}

/* One turn of a spin that began at @start_ns. Returns false once it is time to sleep. */
static bool spin_on(int64_t start_ns, int64_t *n_yields)
{
	int64_t spent_ns = now_ns() - start_ns;

	if (spent_ns / YIELD_NS > *n_yields) {
		++*n_yields;
		sched_yield();
	}
	return spent_ns < SPIN_NS;
}

static bool helper_change(struct helper *helper, uintptr_t from, uintptr_t to)
{
	return atomic_compare_exchange_strong(&helper->state, &from, to);
}

/* Gives the next offer, or HELPER_STOPPED. */
static uintptr_t helper_wait(struct helper *helper)
{
	int64_t start_ns = now_ns(), n_yields = 0;
	uintptr_t state;

	while ((state = helper->state) == HELPER_SPINNING) {
		if (spin_on(start_ns, &n_yields) ||
		    !helper_change(helper, HELPER_SPINNING, HELPER_ASLEEP))
			continue;
		while (sem_wait(&helper->alarm) < 0)
			;
		start_ns = now_ns();
		n_yields = 0;
	}
	return state;
}

static void *helper_main(void *argument)
{
	struct helper *helper = argument;
	struct thread_pool *pool = helper->pool;
	uintptr_t offer;

	while ((offer = helper_wait(helper)) != HELPER_STOPPED) {
		struct loop *loop = (struct loop *)offer;

		if (!helper_change(helper, offer, HELPER_WORKING))
			continue;
		loop_work(loop, (unsigned)(helper - pool->helpers) + 1);
		helper->state = HELPER_SPINNING;
		if (--loop->n_helpers == 0 && pool->n_sleeping_callers > 0) {
			pthread_mutex_lock(&pool->lock);
			pthread_cond_broadcast(&pool->helper_left);
			pthread_mutex_unlock(&pool->lock);
		}
	}
	return NULL;
}

static void start_helpers(struct thread_pool *pool, unsigned n_wanted)
{
	struct error ignored;

	pthread_mutex_lock(&pool->lock);
	while (pool->n_helpers < n_wanted) {
		struct helper *helper = &pool->helpers[pool->n_helpers];

		*helper = (struct helper){ .state = HELPER_SPINNING, .pool = pool };
		sem_init(&helper->alarm, false, 0);
		if (thread_start("tcopy-copy", helper_main, helper, &helper->thread, &ignored) < 0)
			break;
		pool->n_helpers++;
	}
	pthread_mutex_unlock(&pool->lock);
}

int thread_pool_new(unsigned n_threads, struct thread_pool **poolp, struct error *error)
{
	struct thread_pool *pool = aligned_alloc(LINE_BYTES,
	                                         sizeof(*pool) + n_threads * sizeof(struct helper));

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
	pthread_cond_init(&pool->helper_left, NULL);
}

void thread_pool_free(struct thread_pool *pool)
{
	if (!pool)
		return;

	for (struct helper *helper = pool->helpers; helper < pool->helpers + pool->n_helpers;
	     helper++) {
		if (atomic_exchange(&helper->state, HELPER_STOPPED) == HELPER_ASLEEP)
			sem_post(&helper->alarm);
		pthread_join(helper->thread, NULL);
		sem_destroy(&helper->alarm);
	}
	pthread_cond_destroy(&pool->helper_left);
	pthread_mutex_destroy(&pool->lock);
	free(pool);
}

unsigned thread_pool_size(const struct thread_pool *pool)
{
	return pool->n_threads;
}

/* Offers the loop to up to @n_wanted helpers, and returns how many of them it has looked at. */
static unsigned offer(struct thread_pool *pool, struct loop *loop, unsigned n_wanted, bool wakes)
{
	unsigned n_looked_at = 0, n_offers = 0;

	loop->n_helpers = n_wanted;
	while (n_offers < n_wanted && n_looked_at < pool->n_helpers) {
		struct helper *helper = &pool->helpers[n_looked_at++];

		if (helper_change(helper, HELPER_SPINNING, (uintptr_t)loop)) {
			n_offers++;
		} else if (wakes && helper_change(helper, HELPER_ASLEEP, (uintptr_t)loop)) {
			sem_post(&helper->alarm);
			n_offers++;
		}
	}
	if (n_offers < n_wanted)
		loop->n_helpers -= n_wanted - n_offers;
	return n_looked_at;
}

/* The helpers are on their last tasks, which are usually over sooner than a sleep would be. */
static void wait_for_helpers(struct thread_pool *pool, const struct loop *loop)
{
	int64_t start_ns = now_ns(), n_yields = 0;

	while (loop->n_helpers > 0 && spin_on(start_ns, &n_yields))
		;
	if (loop->n_helpers == 0)
		return;

	pthread_mutex_lock(&pool->lock);
	pool->n_sleeping_callers++;
	while (loop->n_helpers > 0)
		pthread_cond_wait(&pool->helper_left, &pool->lock);
	pool->n_sleeping_callers--;
	pthread_mutex_unlock(&pool->lock);
}

static void run(struct thread_pool *pool, int64_t n_tasks,
                void (*task)(void *context, int64_t index), void *context, bool wakes)
{
	unsigned n_threads = (unsigned)MAX(MIN(n_tasks, pool->n_threads), 1);
	unsigned n_looked_at;
	struct loop loop;

	loop.task = task;
	loop.context = context;
	loop.n_shares = MIN(n_threads, MAX_SHARES);
	for (unsigned i = 0; i < loop.n_shares; i++) {
		atomic_init(&loop.shares[i].next, n_tasks * i / loop.n_shares);
		loop.shares[i].end = n_tasks * (i + 1) / loop.n_shares;
	}
	if (wakes && pool->n_helpers < n_threads - 1)
		start_helpers(pool, n_threads - 1);
	n_looked_at = offer(pool, &loop, n_threads - 1, wakes);

	loop_work(&loop, 0);
	for (unsigned i = 0; i < n_looked_at && loop.n_helpers > 0; i++)
		if (pool->helpers[i].state == (uintptr_t)&loop &&
		    helper_change(&pool->helpers[i], (uintptr_t)&loop, HELPER_SPINNING))
			loop.n_helpers--;
	if (loop.n_helpers > 0)
		wait_for_helpers(pool, &loop);
}

void thread_pool_run(struct thread_pool *pool, int64_t n_tasks,
                     void (*task)(void *context, int64_t index), void *context)
{
	run(pool, n_tasks, task, context, true);
}

/* A wake comes too late for this loop, so it pays only in a run of them. */
void thread_pool_run_briefly(struct thread_pool *pool, int64_t n_tasks,
                             void (*task)(void *context, int64_t index), void *context)
{
	run(pool, n_tasks, task, context, now_ns() - pool->last_end_ns < SPIN_NS);
	atomic_store_explicit(&pool->last_end_ns, now_ns(), memory_order_relaxed);
}
