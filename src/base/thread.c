#include "src/base/thread.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread,
                 struct error *error)
{
	sigset_t all;
	sigset_t saved;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	r = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (r != 0)
		return error_errno(error, r, "cannot start the thread %s", name);

	pthread_setname_np(*thread, name);
	return 0;
}

unsigned thread_count_processors(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return (unsigned)sysconf(_SC_NPROCESSORS_ONLN);
	return (unsigned)CPU_COUNT(&allowed);
}
