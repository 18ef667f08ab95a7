/* Whether VMM memory lasts for exactly as long as something refers to it. */
#include <stdio.h>
#include <unistd.h>

#include "tests/gpu/probes/figure.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

/* Time for the driver to finish what a process's end, or a close, has started. */
#define SETTLE_US 300000

enum {
	FIRST,
	SECOND
};

static void export_two(struct peer *parent)
{
	context_start();
	for (uint32_t seed = FIRST; seed <= SECOND; seed++) {
		struct buffer buffer = pattern_new_buffer(WAY_VMM, buffer_large_bytes(), seed);

		buffer_send(parent, &buffer);
	}
	peer_await(parent);
}

/* Memory that the driver had wrongly taken back would be given out again here. */
static void overwrite_free_memory(size_t n_bytes)
{
	struct buffer buffer = buffer_new(WAY_VMM, n_bytes);

	must(driver.cuMemsetD8Async, buffer.address, 0, buffer.n_bytes, NULL);
	context_finish("a fill");
	buffer_free(&buffer);
}

/* Tells the parent what percentage of the memory the last close gave back. */
static void hold_while_on_the_gpu(struct peer *parent)
{
	struct peer *exporter = peer_start("exporter", export_two);
	struct buffer mapped;
	struct buffer bare;
	double returned;
	size_t n_free;

	context_start();
	mapped = buffer_receive(exporter);
	bare = buffer_receive(exporter);
	buffer_import(&mapped);
	buffer_close_descriptor(&mapped);

	peer_kill(exporter);
	usleep(SETTLE_US);
	overwrite_free_memory(4 * bare.n_bytes);
	pattern_expect_buffer(&mapped, FIRST, "a mapping whose exporter was killed");
	buffer_import(&bare);
	pattern_expect_buffer(&bare, SECOND, "a descriptor whose exporter was killed");

	buffer_unmap(&bare);
	n_free = context_free_bytes();
	buffer_free(&mapped);
	buffer_close_descriptor(&bare);
	usleep(SETTLE_US);
	returned = 100 * ((double)context_free_bytes() - (double)n_free) /
	           (double)(mapped.n_bytes + bare.n_bytes);
	peer_send(parent, &returned, sizeof(returned), -1);
}

static void import_late(struct peer *parent)
{
	struct buffer buffer = buffer_receive(parent);

	context_start();
	overwrite_free_memory(4 * buffer.n_bytes);
	buffer_import(&buffer);
	pattern_expect_buffer(&buffer, SECOND, "the import");
}

/* This process never loads the driver. Returns why the memory was lost, or NULL. */
static const char *hold_without_the_gpu(void)
{
	struct peer *exporter = peer_start("exporter", export_two);
	struct peer *importer = peer_start("late importer", import_late);
	struct buffer buffer = buffer_receive(exporter);

	buffer_close_descriptor(&buffer);
	buffer = buffer_receive(exporter);
	peer_kill(exporter);
	usleep(SETTLE_US);
	buffer_send(importer, &buffer);
	buffer_close_descriptor(&buffer);
	return peer_outcome(importer);
}

void probe_outlive_exporter(void)
{
	struct peer *holder = peer_start("holder", hold_while_on_the_gpu);
	const char *cause;
	double returned;

	peer_receive(holder, &returned, sizeof(returned));
	peer_join(holder);
	puts("a mapping and a descriptor outlive their exporter while another process uses the "
	     "GPU");
	figure(returned, "%", "memory-returned-at-last-close");

	/* A persistence daemon, or a program outside this probe, may still keep the GPU up. */
	cause = hold_without_the_gpu();
	figure(!cause, "bool", "outlives-with-no-context");
	printf("memory outlives its exporter, and %.0f%% comes back at the last close; "
	       "with no context left in this probe, %s%s\n",
	       returned, cause ? "it is LOST: " : "it lasts too", cause ? cause : "");
}
