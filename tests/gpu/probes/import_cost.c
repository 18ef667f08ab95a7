/* What each stage in the life of shared memory costs, by size and by way of sharing. */
#include <stdio.h>

#include "tests/gpu/probes/figure.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define N_ROUNDS 5
#define MIN_BYTES ((size_t)(2 * MIB))
#define MAX_BYTES ((size_t)(8 * GIB))
/* The end of each buffer carries data, to show that all of it was mapped. */
#define TAIL_BYTES ((size_t)(4 * KIB))

enum stage {
	CREATE,
	IMPORT,
	MAP,
	FIRST_READ,
	UNMAP,
	FREE,
	STAGE_COUNT
};

static const char *const stage_names[STAGE_COUNT] = {
	"create", "import", "map", "first-read", "unmap", "free",
};

static CUdeviceptr tail_of(const struct buffer *buffer)
{
	return buffer->address + buffer->n_bytes - TAIL_BYTES;
}

static double lap_us(int64_t *start_ns)
{
	double elapsed_us = microseconds_since(*start_ns);

	*start_ns = now_ns();
	return elapsed_us;
}

static _Noreturn void time_imports(struct peer *exporter)
{
	context_start();
	peer_notify(exporter);
	for (uint32_t seed = 0;; seed++) {
		struct buffer buffer = buffer_receive(exporter);
		double times_us[STAGE_COUNT] = { 0 };
		int64_t start_ns = now_ns();

		buffer_open(&buffer);
		times_us[IMPORT] = lap_us(&start_ns);
		buffer_map(&buffer, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
		times_us[MAP] = lap_us(&start_ns);
		pattern_expect(tail_of(&buffer), TAIL_BYTES, seed, "the end of an import");
		times_us[FIRST_READ] = lap_us(&start_ns);
		buffer_free(&buffer);
		times_us[UNMAP] = lap_us(&start_ns);
		peer_send(exporter, times_us, sizeof(times_us), -1);
	}
}

static void time_round(struct peer *importer, enum way way, size_t n_bytes,
                       double times_us[STAGE_COUNT])
{
	static uint32_t seed;
	int64_t start_ns = now_ns();
	struct buffer buffer = buffer_new(way, n_bytes);
	double create_us = lap_us(&start_ns);

	pattern_write(tail_of(&buffer), TAIL_BYTES, seed++);
	buffer_send(importer, &buffer);
	peer_receive(importer, times_us, STAGE_COUNT * sizeof(*times_us));

	start_ns = now_ns();
	buffer_free(&buffer);
	times_us[FREE] = lap_us(&start_ns);
	times_us[CREATE] = create_us;
}

static void measure(struct peer *importer, enum way way, size_t n_bytes)
{
	double times_us[N_ROUNDS][STAGE_COUNT];

	for (size_t round = 0; round < N_ROUNDS; round++)
		time_round(importer, way, n_bytes, times_us[round]);

	for (enum stage stage = 0; stage < STAGE_COUNT; stage++) {
		double samples_us[N_ROUNDS];

		for (size_t round = 0; round < N_ROUNDS; round++)
			samples_us[round] = times_us[round][stage];
		if (way == WAY_VMM || stage != MAP)
			figure(quantile(samples_us, N_ROUNDS, 0.5), "us", "%s-%s-%zuMiB",
			       way_name(way), stage_names[stage], n_bytes / MIB);
	}
}

void probe_import_cost(void)
{
	struct peer *importer = peer_start("importer", time_imports);
	size_t largest = 0;
	size_t limit;

	context_start();
	peer_await(importer);
	limit = context_free_bytes() / 8;
	limit = MIN(MAX(limit, MIN_BYTES), MAX_BYTES);

	for (size_t n_bytes = MIN_BYTES; n_bytes <= limit; n_bytes *= 8) {
		for (enum way way = 0; way < WAY_COUNT; way++)
			measure(importer, way, n_bytes);
		largest = n_bytes;
	}
	peer_kill(importer);
	printf("timed both ways to share from %s to %s, as medians of %d\n",
	       text_size(MIN_BYTES).chars, text_size(largest).chars, N_ROUNDS);
}
