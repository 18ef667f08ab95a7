#include "src/device/host/promises.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "src/base/text.h"

struct promise {
	uintptr_t address;
	uint64_t n_bytes, n_open;
	struct promise *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct promise *promises;

static uint64_t available_bytes(void)
{
	static const char label[] = "MemAvailable:";
	FILE *file = fopen("/proc/meminfo", "re");
	uint64_t n_bytes = UINT64_MAX;
	char line[128];

	if (!file)
		return n_bytes;
	while (n_bytes == UINT64_MAX && fgets(line, sizeof(line), file))
		if (strncmp(line, label, strlen(label)) == 0)
			n_bytes = strtoull(line + strlen(label), NULL, 10) * KIB;
	fclose(file);
	return n_bytes;
}

static uint64_t count_promised(void)
{
	uint64_t n_promised = 0;

	for (const struct promise *promise = promises; promise; promise = promise->next)
		n_promised += promise->n_open;
	return n_promised;
}

static int check_room(uint64_t n_bytes, struct error *error)
{
	uint64_t n_available = available_bytes();
	uint64_t n_promised = count_promised();

	n_available -= MIN(n_available, n_promised);
	if (n_bytes <= n_available)
		return 0;

	error_set(error, ERROR_OUT_OF_MEMORY, "needs %s, but only %s of host memory is available",
	          text_size(n_bytes).chars, text_size(n_available).chars);
	if (n_promised > 0)
		error_append(error, ", as tensors that are being created will take %s",
		             text_size(n_promised).chars);
	return -1;
}

int promise_make(uintptr_t address, uint64_t n_bytes, struct error *error)
{
	struct promise *promise = malloc(sizeof(*promise));
	int r;

	if (!promise)
		return error_no_memory(error);

	*promise = (struct promise){ .address = address, .n_bytes = n_bytes, .n_open = n_bytes };
	pthread_mutex_lock(&lock);
	r = check_room(n_bytes, error);
	if (r == 0)
		LL_PREPEND(promises, promise);
	else
		free(promise);
	pthread_mutex_unlock(&lock);
	return r;
}

void promise_settle(uintptr_t address, uint64_t n_bytes)
{
	struct promise *promise;

	pthread_mutex_lock(&lock);
	for (promise = promises; promise && address - promise->address >= promise->n_bytes;)
		promise = promise->next;
	if (promise)
		promise->n_open -= MIN(promise->n_open, n_bytes);
	if (promise && promise->n_open == 0) {
		LL_DELETE(promises, promise);
		free(promise);
	}
	pthread_mutex_unlock(&lock);
}

uint64_t promises_count_free(void)
{
	uint64_t n_available = available_bytes();
	uint64_t n_promised;

	pthread_mutex_lock(&lock);
	n_promised = count_promised();
	pthread_mutex_unlock(&lock);
	return n_available - MIN(n_available, n_promised);
}
