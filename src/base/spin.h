/*
 * Waking a thread on another core costs more than a small request does, so a waiter may first spin
 * for a moment. That is in vain when the other side is idle, slow or short of a core; so each spin
 * that catches nothing doubles the number of waits that go straight to sleep.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "src/base/util.h"

/* Long enough for a sleeping peer to wake and answer. */
#define SPIN_NS 80000
#define SPIN_MAX_SKIPS 127

/* Between two looks at memory: it leaves the core to its other thread. */
static inline void spin_relax(void)
{
#ifdef __x86_64__
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

/* Takes a cache line from the other cores ahead of a write. */
static inline void spin_prefetch_for_write(uintptr_t address)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
	__builtin_prefetch((const void *)address, 1);
#endif
}

/* A zeroed one is ready. It is only a habit, so threads may share one with no lock. */
struct spin {
	atomic_uint n_skips, n_skips_left;
};

/* Call it once for each wait. */
static inline bool spin_is_worthwhile(struct spin *spin)
{
	unsigned n_left = spin->n_skips_left;

	if (n_left > 0)
		atomic_store_explicit(&spin->n_skips_left, n_left - 1, memory_order_relaxed);
	return n_left == 0;
}

/*
 * Leave out a spin whose first look succeeds: that says nothing of whether it had a core to
 * spare.
 */
static inline void spin_record(struct spin *spin, bool caught)
{
	unsigned n_skips = caught ? 0 : 2 * spin->n_skips + 1;

	n_skips = MIN(n_skips, SPIN_MAX_SKIPS);
	atomic_store_explicit(&spin->n_skips, n_skips, memory_order_relaxed);
	atomic_store_explicit(&spin->n_skips_left, n_skips, memory_order_relaxed);
}
