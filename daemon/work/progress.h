/* How far some slow work has got, and whether it is still wanted. Any thread may use it. */
#pragma once

#include <stdatomic.h>

#include "src/base/error.h"

struct progress {
	_Atomic uint64_t n_bytes;
	atomic_bool is_cancelled;
	struct progress *prev, *next; /* among those that end together; the event thread's */
};

static inline int progress_check(const struct progress *progress, struct error *error)
{
	return progress->is_cancelled ? error_set(error, ERROR_CANCELLED, "it was called off") : 0;
}
