/*
 * A GPU mapping that its user has dropped may still have kernels queued on it, and only a wait for
 * the whole device finds out. But arrays are dropped at any moment, and that wait would stall the
 * program, or ruin a graph that it is capturing. So the mapping is parked, with all that it holds,
 * until the program next asks something of a daemon.
 */
#pragma once

/*
 * Waits for the GPUs that have parked mappings, and releases those. It does nothing on a thread
 * that keeps them parked. What cannot be waited for stays for the next time. No lock may be held.
 */
void parking_release(void);

/* In a forked child, which has no work on a GPU, and only its own references to give back. */
void parking_after_fork(void);
