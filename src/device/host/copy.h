/* Copies within host memory. They cannot fail, and use under 64 KiB of the caller's stack. */
#pragma once

#include "src/base/thread_pool.h"
#include "src/device/host/habits.h"
#include "src/device/host/kernels.h"
#include "src/plan/plan.h"

/* A smaller copy is over before a sleeping thread can join in. */
#define HOST_PARALLEL_BYTES (1 * MIB)

/* On return every thread and process sees the result. Small copies leave the pool alone. */
void host_copy_on_pool(struct thread_pool *pool, const struct plan *plan);

/* The same with a given set of kernels and habits, in place of the process's own. */
void host_copy_with_kernels(struct thread_pool *pool, const struct plan *plan,
                            const struct host_kernels *kernels, struct host_habits habits);
