#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "src/base/error.h"

/* Starts a thread that takes no signals, so that the program's own threads get them all. */
int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread,
                 struct error *error);

/* As pthread_cond_wait(), but no later than a deadline by now_ms(). Returns false after that. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t deadline_ms);

/* How many processors this process may run on. */
unsigned thread_count_processors(void);
