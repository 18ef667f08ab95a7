/*
 * A dense copy between tensors, beside the plainest loop that two threads can run at the speed
 * of memory. Both use the same huge pages.
 */
#include <err.h>
#include <immintrin.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "bench/support.h"

#define N_ROUNDS 9
#define BURST_MS 100
#define N_BYTES (64 * MIB)

static char *destination, *source;
static pthread_barrier_t barrier;

static __attribute__((target("avx"))) void stream_half(int64_t half)
{
	pthread_barrier_wait(&barrier);
	for (int64_t i = half * N_BYTES / 2; i < (half + 1) * N_BYTES / 2; i += sizeof(__m256i))
		_mm256_stream_si256((void *)(destination + i),
		                    _mm256_load_si256((void *)(source + i)));
	_mm_sfence();
	pthread_barrier_wait(&barrier);
}

static void *helper_main(void *argument UNUSED)
{
	for (;;)
		stream_half(1);
	return NULL;
}

static tcopy_tensor create_mapped(tcopy_client *client, char **data)
{
	tcopy_mapping *mapping;
	tcopy_tensor tensor;

	check(tcopy_create(client, TCOPY_UINT8, 1, &(int64_t){ N_BYTES }, NULL, &tensor));
	check(tcopy_map(client, tensor, &mapping));
	*data = tcopy_mapping_data(mapping);
	return tensor;
}

static void verify_and_clear(void)
{
	if (memcmp(destination, source, N_BYTES) != 0)
		errx(EXIT_FAILURE, "the copy differs from its source");
	memset(destination, 0, N_BYTES);
}

int main(void)
{
	static struct samples ours, theirs;
	tcopy_tensor to, from;
	tcopy_client *client;
	pthread_t helper;

	check(tcopy_connect(
		&(tcopy_connect_options){ .size = sizeof(tcopy_connect_options), .n_threads = 2 },
		&client));
	to = create_mapped(client, &destination);
	from = create_mapped(client, &source);
	for (int64_t i = 0; i < N_BYTES; i++)
		source[i] = (char)(i % 251);
	pthread_barrier_init(&barrier, NULL, 2);
	if (pthread_create(&helper, NULL, helper_main, NULL) != 0)
		errx(EXIT_FAILURE, "cannot start a thread");

	for (int round = 0; round < N_ROUNDS; round++) {
		SAMPLE(&theirs, BURST_MS, stream_half(0));
		verify_and_clear();
		SAMPLE(&ours, BURST_MS, check(tcopy_copy(client, to, from, NULL)));
		verify_and_clear();
	}
	samples_print(&ours, "dense.tcopy", 0);
	samples_print(&theirs, "dense.loop", 0);
	return EXIT_SUCCESS;
}
