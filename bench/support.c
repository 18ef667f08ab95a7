#include "bench/support.h"

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define MIN_SAMPLES 3

void check(tcopy_status status)
{
	if (status != TCOPY_OK)
		errx(EXIT_FAILURE, "%s", tcopy_last_error());
}

bool samples_add(struct samples *samples)
{
	int64_t now = now_ns();

	/* Once it is full, the oldest go. */
	samples->ns[samples->count++ % MAX_SAMPLES] = now - samples->start_ns;
	return samples->count < MIN_SAMPLES || now < samples->end_ns;
}

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

int64_t samples_quantile_ns(struct samples *samples, double fraction)
{
	size_t count = MIN(samples->count, MAX_SAMPLES);

	qsort(samples->ns, count, sizeof(int64_t), compare);
	return samples->ns[(size_t)((double)count * fraction)];
}

void samples_print(struct samples *samples, const char *name, int64_t n_bytes)
{
	double ns = (double)samples_quantile_ns(samples, 0.5);

	printf("figure %s %.3f %s\n", name, n_bytes ? (double)n_bytes / ns : ns / 1000,
	       n_bytes ? "GB/s" : "us");
}

bool has_missed;

void report(const char *what, double value, const char *unit, double target)
{
	printf("%-58s %9.3f %-4s %s %g\n", what, value, unit, value <= target ? "within" : "MISSES",
	       target);
	fflush(stdout);
	has_missed |= value > target;
}

void pin_to_processor(int index)
{
	static cpu_set_t allowed;
	cpu_set_t one;

	if (CPU_COUNT(&allowed) == 0)
		sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && index-- == 0)
			CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof(one), &one) < 0)
		errx(EXIT_FAILURE, "this needs two processors");
}

void copy_in_daemon(tcopy_client *client, tcopy_tensor destination, tcopy_tensor source)
{
	tcopy_pair pair = { .destination.tensor = destination, .source.tensor = source };
	tcopy_fence *fence;

	check(tcopy_copy_async(client, &pair, 1, NULL, &fence));
	check(tcopy_fence_wait(fence, TCOPY_FOREVER));
	tcopy_fence_free(fence);
}
