/*
 * Waking a thread on another core costs more than a small request does, so a waiter may first spin
 * for a moment. That is in vain when the other side is idle, slow or short of a core; so each spin
 * that catches nothing doubles the number of waits that go straight to sleep.
 */
#pragma once

#include <stdbool.h>

#include "src/base/util.h"

/* Long enough for a sleeping peer to wake and answer. */
#define SPIN_NS 80000
#define SPIN_MAX_SKIPS 127

/* A zeroed one is ready. */
struct spin {
	unsigned n_skips, n_skips_left;
};

/* Call it once for each wait. */
static inline bool spin_is_worthwhile(struct spin *spin)
{
	if (spin->n_skips_left == 0)
		return true;

	spin->n_skips_left--;
	return false;
}

/*
 * Leave out a spin whose first look succeeds: that says nothing of whether it had a core to
 * spare.
 */
static inline void spin_record(struct spin *spin, bool caught)
{
	spin->n_skips = caught ? 0 : MIN(2 * spin->n_skips + 1, SPIN_MAX_SKIPS);
	spin->n_skips_left = spin->n_skips;
}
