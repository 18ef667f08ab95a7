/*
 * A GPU mapping that its user has dropped may still have kernels queued on it, and only a wait for
 * the whole device finds out. But arrays are dropped at any moment, and that wait would stall the
 * program, or ruin a graph that it is capturing. So the mapping is parked, with all that it holds,
 * until the program next asks something of a daemon.
 */
#pragma once

#include <tcopy.h>

#include "src/base/error.h"

/* Takes the user's reference to a hidden GPU mapping. */
void parking_add(tcopy_mapping *mapping);

/*
 * Waits for the GPUs that have parked mappings, and releases those. It does nothing on a thread
 * that keeps them parked. What cannot be waited for in time stays for the next call, so it fails
 * only if the caller cancels. No lock may be held.
 */
int parking_release(struct error *error);
/* The same on any thread, and it reports every failure. */
int parking_release_all(struct error *error);
/* Sets whether this thread keeps mappings parked, and returns whether it did. */
bool parking_keep(bool keep);

/* In a forked child, which has no work on a GPU, and only its own references to give back. */
void parking_after_fork(void);
bool parking_has_any(void);
