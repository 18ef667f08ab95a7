/* A parallel for loop. Any number of threads may run loops on one pool at once. */
#pragma once

#include "src/base/error.h"

struct thread_pool;

/* @n_threads counts the caller of a loop. The others start when a loop first needs them. */
int thread_pool_new(unsigned n_threads, struct thread_pool **poolp, struct error *error);
void thread_pool_free(struct thread_pool *pool);
/* In a forked child, which has none of the threads. */
void thread_pool_reset(struct thread_pool *pool);

unsigned thread_pool_size(const struct thread_pool *pool);

/* Calls @task with each index below @n_tasks, and returns when all have finished. */
void thread_pool_run(struct thread_pool *pool, int64_t n_tasks,
                     void (*task)(void *context, int64_t index), void *context);
/* The same, for a loop that is over in the time that a sleeping thread takes to wake. */
void thread_pool_run_briefly(struct thread_pool *pool, int64_t n_tasks,
                             void (*task)(void *context, int64_t index), void *context);
