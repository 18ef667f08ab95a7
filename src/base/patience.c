#include "src/base/patience.h"

#define PROGRESS_MS 100

static _Thread_local struct patience of_thread = { .deadline_ms = NO_DEADLINE };
static _Thread_local struct patience *innermost; /* NULL for the thread's alone */

static struct patience *first(void)
{
	return innermost ? innermost : &of_thread;
}

void patience_push(struct patience *patience)
{
	patience->outer = first();
	innermost = patience;
}

void patience_pop(void)
{
	innermost = innermost->outer;
}

struct patience *patience_of_thread(void)
{
	return &of_thread;
}

static void set_wake(struct waiting *waiting)
{
	const struct patience *patience = first();

	while (patience && !patience->progress)
		patience = patience->outer;
	waiting->wake_ms = patience ? MIN(now_ms() + PROGRESS_MS, waiting->deadline_ms)
	                            : waiting->deadline_ms;
}

struct waiting waiting_begin(int64_t min_ms)
{
	struct waiting waiting = { .deadline_ms = NO_DEADLINE };

	for (const struct patience *patience = first(); patience; patience = patience->outer)
		waiting.deadline_ms = MIN(waiting.deadline_ms, patience->deadline_ms);
	if (waiting.deadline_ms != NO_DEADLINE)
		waiting.deadline_ms = MAX(waiting.deadline_ms, now_ms() + min_ms);
	set_wake(&waiting);
	return waiting;
}

/* The calls that a callback makes are not part of the one that waits. */
static bool all_go_on(void)
{
	struct patience *suspended = first();
	bool goes_on = true;

	innermost = NULL;
	for (const struct patience *each = suspended; goes_on && each; each = each->outer)
		goes_on = !each->progress || each->progress(each->context, 0, 0);
	innermost = suspended;
	return goes_on;
}

int waiting_go_on(struct waiting *waiting, struct error *error)
{
	int64_t now = waiting->wake_ms == NO_DEADLINE ? 0 : now_ms();

	if (now < waiting->wake_ms)
		return 0;
	if (now >= waiting->deadline_ms)
		return error_set(error, ERROR_TIMEOUT, "the time is up");
	if (!all_go_on())
		return error_set(error, ERROR_CANCELLED, "the wait was cancelled");
	set_wake(waiting);
	return 0;
}

int waiting_pause(struct waiting *waiting, int64_t pause_us, struct error *error)
{
	if (waiting->wake_ms != NO_DEADLINE)
		pause_us = MIN(pause_us, MAX(waiting->wake_ms - now_ms(), 0) * 1000);
	nanosleep(&(struct timespec){ pause_us / 1000000, pause_us % 1000000 * 1000 }, NULL);
	return waiting_go_on(waiting, error);
}
