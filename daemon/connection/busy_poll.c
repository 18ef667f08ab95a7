#include "daemon/connection/busy_poll.h"

#include <sched.h>

/* Long enough for a client to wake another, and for that one to ask. */
#define BUSY_POLL_NS 250000

/* While a timer of no length is pending, the loop looks at its sockets without waiting. */
static const struct timeval at_once;

static void on_tick(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct busy_poll *busy_poll = argument;

	busy_poll->has_looked = true;
	/* The client that it waits for may be waiting for this core. */
	sched_yield();
	if (busy_poll->end_ns == 0 ||
	    (now_ns() < busy_poll->end_ns && evtimer_add(busy_poll->tick, &at_once) == 0))
		return;

	spin_record(&busy_poll->spin, false);
	busy_poll->end_ns = 0;
}

int busy_poll_init(struct busy_poll *busy_poll, struct event_base *base, struct error *error)
{
	*busy_poll = (struct busy_poll){ .tick = evtimer_new(base, on_tick, busy_poll) };
	return busy_poll->tick ? 0 : error_no_memory(error);
}

void busy_poll_deinit(struct busy_poll *busy_poll)
{
	if (busy_poll->tick)
		event_free(busy_poll->tick);
}

void busy_poll_start(struct busy_poll *busy_poll)
{
	if (busy_poll->end_ns == 0 && spin_is_worthwhile(&busy_poll->spin) &&
	    evtimer_add(busy_poll->tick, &at_once) == 0) {
		busy_poll->end_ns = now_ns() + BUSY_POLL_NS;
		busy_poll->has_looked = false;
	}
}

void busy_poll_stop(struct busy_poll *busy_poll)
{
	if (busy_poll->end_ns != 0 && busy_poll->has_looked)
		spin_record(&busy_poll->spin, now_ns() < busy_poll->end_ns);
	busy_poll->end_ns = 0;
}
