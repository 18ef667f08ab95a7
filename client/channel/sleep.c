#include "client/channel/sleep.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>

#include "client/link/wait.h"

#define IDLE_MS 1000

void sleep_begin(struct sleep *sleep, int64_t timeout_ms)
{
	sleep->patience = (struct patience){ .deadline_ms = deadline_after(timeout_ms) };
	patience_push(&sleep->patience);
	sleep->waiting = waiting_begin(0);
	sleep->start_ms = now_ms();
}

int64_t sleep_length_ms(const struct sleep *sleep, int64_t max_ms)
{
	return MAX(MIN(sleep->waiting.wake_ms - now_ms(), max_ms), 0);
}

bool sleep_on(const struct sleep *sleep, int fd, int64_t max_ms)
{
	int timeout_ms = (int)sleep_length_ms(sleep, MIN(max_ms, INT_MAX));

	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, timeout_ms) >= 0 || errno != EINTR;
}

int sleep_go_on(struct sleep *sleep, bool is_interrupted, struct error *error)
{
	struct waiting *waiting = &sleep->waiting;
	int64_t now = now_ms();

	if (is_interrupted)
		waiting->wake_ms = now;
	if (now < waiting->wake_ms)
		return 0;
	if (waiting_go_on(waiting, error) < 0)
		return -1;

	if (now - sleep->start_ms >= IDLE_MS)
		waiting->wake_ms = MAX(waiting->wake_ms, MIN(now + IDLE_MS, waiting->deadline_ms));
	return 0;
}
