/* Parallel loops. */
#include "src/base/thread_pool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "src/base/util.h"
#include "tests/support/runner.h"

#define MAX_TASKS 70
#define N_CALLERS 3

static struct thread_pool *pool;

static void count(void *counts, int64_t index)
{
	((int *)counts)[index]++;
}

/* Gives how many tasks did not run exactly once. The pauses let helpers fall asleep. */
static void *run_loops(void *nothing UNUSED)
{
	uintptr_t n_wrong = 0;

	for (int round = 0; round < 2000; round++) {
		int counts[MAX_TASKS] = { 0 };
		int n_tasks = round % MAX_TASKS;

		(round % 3 ? thread_pool_run : thread_pool_run_briefly)(pool, n_tasks, count,
		                                                        counts);
		for (int i = 0; i < MAX_TASKS; i++)
			n_wrong += counts[i] != (i < n_tasks);
		if (round % 100 == 0)
			usleep(500);
	}
	return (void *)n_wrong;
}

TEST_LOOP(each_task_runs_once_while_callers_share_a_pool, 3)
{
	static const unsigned sizes[] = { 1, 2, 20 };
	pthread_t callers[N_CALLERS];
	struct error error;

	ck_assert_done(thread_pool_new(sizes[_i], &pool, &error), error);
	for (size_t i = 0; i < N_CALLERS; i++)
		pthread_create(&callers[i], NULL, run_loops, NULL);
	for (size_t i = 0; i < N_CALLERS; i++) {
		void *n_wrong;

		pthread_join(callers[i], &n_wrong);
		ck_assert_ptr_null(n_wrong);
	}
	thread_pool_free(pool);
}

static void meet(void *barrier, int64_t index UNUSED)
{
	pthread_barrier_wait(barrier);
}

TEST(a_loop_gets_every_helper_whether_it_spins_or_sleeps)
{
	pthread_barrier_t barrier;
	struct error error;

	ck_assert_done(thread_pool_new(4, &pool, &error), error);
	pthread_barrier_init(&barrier, NULL, 4);
	for (int round = 0; round < 200; round++) {
		thread_pool_run(pool, 4, meet, &barrier);
		usleep(round);
	}
	pthread_barrier_destroy(&barrier);
	thread_pool_free(pool);
}
