/*
 * The holder is an idle process with a context. Without one the driver shuts the GPU down between
 * steps, and the next context takes seconds longer to make.
 */
#pragma once

#include <stdint.h>

/*
 * Starts it unless it runs, and waits for its context, at most until @deadline_ms. If that fails,
 * the log says why, and the steps go on without a holder for good.
 */
void holder_start(int log, int64_t deadline_ms);
/* Returns once it is gone. */
void holder_stop(void);
