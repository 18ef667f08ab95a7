#include "daemon/id.h"

#include "src/base/util.h"

uint64_t id_next(void)
{
	static uint64_t last;

	/* No daemon uses an id every nanosecond, so the clock is ahead of all its predecessors. */
	if (last == 0)
		last = (uint64_t)now_ns();
	return ++last;
}
