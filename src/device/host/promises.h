/*
 * Host memory that has been allocated and has no pages yet. The kernel still counts it as
 * available, and would kill a process rather than refuse the pages. Any thread may call these.
 */
#pragma once

#include "src/base/error.h"

/* Fails unless the machine has room for these bytes, beside all that are promised already. */
int promise_make(uintptr_t address, uint64_t n_bytes, struct error *error);
/* That part of an allocation has its pages now, or will never want them. */
void promise_settle(uintptr_t address, uint64_t n_bytes);
/* The most that could be promised now. */
uint64_t promises_count_free(void);
