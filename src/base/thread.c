#include "src/base/thread.h"

#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

struct start {
	void *(*run)(void *);
	void *argument;
	sem_t is_running;
};

static void *thread_main(void *argument)
{
	struct start *start = argument;
	void *(*run)(void *) = start->run;

	argument = start->argument;
	sem_post(&start->is_running);
	return run(argument);
}

/*
 * It waits until the thread runs: while one starts, a sanitizer holds locks that a fork would
 * inherit.
 */
int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread,
                 struct error *error)
{
	struct start start = { .run = run, .argument = argument };
	sigset_t all;
	sigset_t saved;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	sem_init(&start.is_running, false, 0);
	r = pthread_create(thread, NULL, thread_main, &start);
	while (r == 0 && sem_wait(&start.is_running) < 0)
		;
	sem_destroy(&start.is_running);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (r != 0)
		return error_errno(error, r, "cannot start the thread %s", name);

	pthread_setname_np(*thread, name);
	return 0;
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms)
{
	struct timespec deadline = { deadline_ms / 1000, deadline_ms % 1000 * 1000000 };

	return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline) == 0;
}

unsigned thread_count_processors(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned)CPU_COUNT(&allowed);
}
