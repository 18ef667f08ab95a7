/*
 * A client is killed with a second of writes queued. A daemon learns of that when the socket hangs
 * up, and may then give the memory to another client, so it matters which of the two ends first.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/gpu/probes/copy.h"
#include "tests/gpu/probes/figure.h"
#include "tests/gpu/probes/pattern.h"
#include "tests/gpu/probes/probes.h"

#define BACKLOG_US 1e6
#define MAX_LAUNCHES 500 /* fewer than fill the driver's queue */
#define GLANCE_US 2000
#define QUIET_US 100000
#define PATIENCE_US 2e6

static void write_until_killed(struct peer *owner)
{
	struct buffer shared;
	struct buffer own;
	struct copy copy;
	int64_t start_ns;
	int n_launches;

	context_start();
	copy_load_kernels();
	shared = buffer_receive(owner);
	buffer_import(&shared);
	own = buffer_new(WAY_IPC, shared.n_bytes);
	must(driver.cuMemsetD8Async, own.address, 0xff, own.n_bytes, NULL);
	context_finish("a fill");
	copy = copy_of_bytes(shared.address, own.address, shared.n_bytes);
	copy.n_repeats = COPY_LONG_REPEATS;

	start_ns = now_ns();
	copy_queue(&copy);
	context_finish("a write to an import");
	n_launches = 1 + (int)(BACKLOG_US / microseconds_since(start_ns));

	peer_notify(owner);
	for (int i = 0; i < MIN(n_launches, MAX_LAUNCHES); i++)
		copy_queue(&copy);
	context_finish("a write to an import");
	peer_await(owner);
}

/* Whether a write lands between now and the end of a pause. */
static bool is_written(const struct buffer *buffer, useconds_t pause_us)
{
	uint32_t *word;
	bool written;

	upload(buffer->address, &(uint32_t){ 0 }, sizeof(*word));
	usleep(pause_us);
	word = download(buffer->address, sizeof(*word));
	written = *word != 0;
	free(word);
	return written;
}

/* More than one sighting, so that the writer has had time to queue everything. */
static void wait_for_writes(const struct buffer *buffer)
{
	int64_t start_ns = now_ns();

	for (int n_seen = 0; n_seen < 3; n_seen += is_written(buffer, GLANCE_US))
		if (microseconds_since(start_ns) > PATIENCE_US)
			fail("a live writer's writes do not show through %s",
			     way_name(buffer->way));
}

/* Returns whether a write landed after the hang-up. */
static bool kill_and_watch(struct peer *writer, const struct buffer *buffer)
{
	int64_t start_ns = now_ns();
	double last_write_us = 0;
	double hang_up_us = -1;
	double now_us;

	require(kill(writer->pid, SIGKILL) == 0, "kill");
	do {
		now_us = microseconds_since(start_ns);
		if (hang_up_us < 0 && peer_is_ready(writer))
			hang_up_us = now_us;
		if (is_written(buffer, GLANCE_US))
			last_write_us = now_us;
		if (now_us > 2 * PATIENCE_US)
			fail("a killed writer %s", hang_up_us < 0 ? "does not end" : "writes on");
	} while (hang_up_us < 0 || now_us < last_write_us + QUIET_US);

	figure(last_write_us / 1000, "ms", "%s-kill-to-last-write", way_name(buffer->way));
	figure(hang_up_us / 1000, "ms", "%s-kill-to-hang-up", way_name(buffer->way));
	return last_write_us > 0 && last_write_us >= hang_up_us;
}

void probe_killed_writer(void)
{
	struct peer *writers[WAY_COUNT];
	bool wrote_late = false;

	for (enum way way = 0; way < WAY_COUNT; way++)
		writers[way] = peer_start("writer", write_until_killed);
	context_start();

	for (enum way way = 0; way < WAY_COUNT; way++) {
		struct buffer buffer = buffer_new(way, buffer_large_bytes());

		buffer_send(writers[way], &buffer);
		peer_await(writers[way]);
		wait_for_writes(&buffer);
		wrote_late |= kill_and_watch(writers[way], &buffer);

		peer_kill(writers[way]);
		if (is_written(&buffer, QUIET_US))
			fail("a writer that is gone still writes through %s", way_name(way));
		buffer_free(&buffer);
	}
	figure(wrote_late, "bool", "writes-after-hang-up");
	puts(wrote_late ? "a killed process's writes stop, but only AFTER its socket hangs up"
	                : "a killed process's writes stop, and none was seen after its hang-up");
}
