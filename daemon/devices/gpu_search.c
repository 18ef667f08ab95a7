#include "daemon/devices/gpu_search.h"

#include <string.h>

#include "src/base/thread.h"

/* Not on the stack: the thread may outlast the call. */
static struct search {
	const struct backend *backend;
	struct device *gpus[MAX_GPUS];
	size_t n_gpus;
	struct error error;
	int r;
} searches[MAX_BACKENDS];

static void *search_main(void *argument)
{
	struct search *search = argument;

	search->r = search->backend->probe(search->gpus, &search->n_gpus, &search->error);
	return NULL;
}

int gpu_search(const struct backend *backend, unsigned timeout_s, struct device *gpus[MAX_GPUS],
               size_t *n_gpus, struct error *error)
{
	struct search *search = &searches[backend_index(backend)];
	struct timespec deadline;
	pthread_t thread;

	search->backend = backend;
	if (thread_start("tcopy-search", search_main, search, &thread, error) < 0)
		return -1;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += timeout_s;
	if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
		return error_set(error, ERROR_TIMEOUT,
		                 "%s has not started in %u s (twice --trial-timeout)",
		                 backend->driver, timeout_s);
	if (search->r < 0) {
		*error = search->error;
		return -1;
	}

	memcpy(gpus, search->gpus, sizeof(search->gpus));
	*n_gpus = search->n_gpus;
	return 0;
}
