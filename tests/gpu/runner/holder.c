#include "tests/gpu/runner/holder.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/util.h"
#include "tests/gpu/runner/process.h"

#define PATIENCE_MS 15000
#define READY "ready\n"

static pid_t guard;
static bool has_failed;

void holder_start(int log, int64_t deadline_ms)
{
	int timeout_ms = (int)MAX(MIN(deadline_ms - now_ms(), PATIENCE_MS), 0);
	char answer[512] = "";
	int ends[2];

	if (guard || has_failed)
		return;
	if (pipe2(ends, O_CLOEXEC) < 0)
		err(EXIT_FAILURE, "cannot start the holder");

	guard = process_start("sleep infinity | gpu-hold", ends[1]);
	close(ends[1]);
	has_failed = poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, timeout_ms) !=
	                     1 ||
	             read(ends[0], answer, sizeof(answer) - 1) < 0 || strcmp(answer, READY) != 0;
	close(ends[0]);

	if (has_failed) {
		dprintf(log, "\nNo process keeps the GPU initialised between steps: %s",
		        *answer ? answer : "gpu-hold did not answer\n");
		holder_stop();
	}
}

void holder_stop(void)
{
	if (!guard)
		return;
	process_stop(guard);
	process_wait(guard);
	guard = 0;
}
