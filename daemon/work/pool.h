/*
 * Memory for the small objects of which the event thread may have millions. From malloc(), a
 * million that are freed would stay resident among the few that are not, and then go back to the
 * system all in one call, which takes tens of milliseconds. Here each size has blocks of its own.
 */
#pragma once

#include <stddef.h>

#define POOL_MAX_BYTES 640

/* Aligned to 8 bytes, and not zeroed. NULL if there is no memory. */
void *pool_allocate(size_t n_bytes);
/* Accepts NULL. */
void pool_free(void *object);
