#include "daemon/server/vigil.h"

/* While a timer of no length is pending, the loop looks at its sockets without waiting. */
static const struct timeval at_once;

static void on_tick(evutil_socket_t fd UNUSED, short events UNUSED, void *argument)
{
	struct vigil *vigil = argument;

	vigil->has_looked = true;
	if (vigil->end_ns == 0 ||
	    (now_ns() < vigil->end_ns && evtimer_add(vigil->tick, &at_once) == 0))
		return;

	spin_record(&vigil->spin, false);
	vigil->end_ns = 0;
}

int vigil_init(struct vigil *vigil, struct event_base *base, struct error *error)
{
	*vigil = (struct vigil){ .tick = evtimer_new(base, on_tick, vigil) };
	return vigil->tick ? 0 : error_no_memory(error);
}

void vigil_deinit(struct vigil *vigil)
{
	if (vigil->tick)
		event_free(vigil->tick);
}

void vigil_start(struct vigil *vigil)
{
	if (vigil->end_ns == 0 && spin_is_worthwhile(&vigil->spin) &&
	    evtimer_add(vigil->tick, &at_once) == 0) {
		vigil->end_ns = now_ns() + SPIN_NS;
		vigil->has_looked = false;
	}
}

void vigil_stop(struct vigil *vigil)
{
	if (vigil->end_ns != 0 && vigil->has_looked)
		spin_record(&vigil->spin, now_ns() < vigil->end_ns);
	vigil->end_ns = 0;
}
