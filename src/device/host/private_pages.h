/*
 * Part of a host segment, mapped copy-on-write: a page is the segment's until this process writes
 * it.
 */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

/* Maps the bytes from @begin to @end. @base is where the segment's first byte would be. */
int private_pages_map(int fd, uint64_t begin, uint64_t end, uintptr_t *base, struct error *error);
void private_pages_unmap(uintptr_t base, uint64_t begin, uint64_t end);

/* Makes the pages the segment's again. It returns false if they are locked in memory. */
bool private_pages_reset(uintptr_t base, uint64_t begin, uint64_t end);

/* Whether any page between these addresses may have become this process's own. */
bool private_pages_are_written(uintptr_t begin, uintptr_t end);
