#include "daemon/devices/gpu_search.h"

#include <string.h>

#include "src/base/thread.h"

/* Not on the stack: the thread may outlast the call. */
static struct {
	struct device *gpus[CUDA_MAX_DEVICES];
	size_t n_gpus;
	struct error error;
	int r;
} search;

static void *search_main(void *unused UNUSED)
{
	search.r = cuda_probe(search.gpus, &search.n_gpus, &search.error);
	return NULL;
}

int gpu_search(unsigned timeout_s, struct device *gpus[CUDA_MAX_DEVICES], size_t *n_gpus,
               struct error *error)
{
	struct timespec deadline;
	pthread_t thread;

	if (thread_start("tcopy-search", search_main, NULL, &thread, error) < 0)
		return -1;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += timeout_s;
	if (pthread_timedjoin_np(thread, NULL, &deadline) != 0)
		return error_set(
			error, ERROR_TIMEOUT,
			"the NVIDIA driver has not started in %u s (twice --trial-timeout)",
			timeout_s);
	if (search.r < 0) {
		*error = search.error;
		return -1;
	}

	memcpy(gpus, search.gpus, sizeof(search.gpus));
	*n_gpus = search.n_gpus;
	return 0;
}
