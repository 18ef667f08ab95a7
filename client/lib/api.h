/* The edge of the library: between the public header's conventions and the project's own. */
#pragma once

#include <tcopy.h>

#include "src/base/error.h"

/* Ends a public call: if @r is negative, @error becomes this thread's last. */
tcopy_status api_return(int r, const struct error *error);

/* The reverse, for code that is built on public calls: fills @error if @status is a failure. */
int api_check(tcopy_status status, struct error *error);

/* Refuses a NULL argument by its name. */
#define api_require(argument, error) \
	((argument) ? 0 : error_set(error, ERROR_INVALID_ARGUMENT, "%s is NULL", #argument))

int api_check_name(const char *name, struct error *error);

/*
 * Reads a struct that starts with its size, as an older or a newer header declared it, into @ours.
 * Missing fields, or all of them if @theirs is NULL, are zero. Unknown ones must be.
 */
int api_read_struct(void *ours, size_t our_size, const void *theirs, struct error *error);

/* Fills as much of the caller's struct as it has. */
int api_write_struct(void *theirs, const void *ours, size_t our_size, struct error *error);
