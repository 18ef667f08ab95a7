/* Checking a whole manifest, which this process has not built. */
#pragma once

#include "src/base/thread_pool.h"
#include "src/manifest/manifest.h"

/*
 * After a success, no read of it fails. @pool shares the work, and may be NULL. It finds the first
 * entry that is read-only on the way, or gives SIZE_MAX.
 */
int manifest_check(const struct manifest *manifest, struct thread_pool *pool,
                   size_t *first_read_only, struct error *error);

int manifest_check_metadata(const char *metadata, size_t n_bytes, struct error *error);
