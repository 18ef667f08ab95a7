/* Copies within host memory. */
#pragma once

#include "src/base/thread_pool.h"
#include "src/copy/plan.h"

void host_copy_on_pool(struct thread_pool *pool, const struct plan *plan);
