#include "daemon/work/id.h"

#include "src/base/util.h"

static uint64_t first, last;

uint64_t id_first(void)
{
	/* No daemon uses an id every nanosecond, so the clock is ahead of all its predecessors. */
	if (first == 0)
		first = last = (uint64_t)now_ns();
	return first;
}

uint64_t id_next(void)
{
	id_first();
	return last++;
}
