#pragma once

#include <pthread.h>

#include "src/base/error.h"

/* Starts a thread that takes no signals, so that the program's own threads get them all. */
int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *thread,
                 struct error *error);

/* How many processors this process may run on. */
unsigned thread_count_processors(void);
