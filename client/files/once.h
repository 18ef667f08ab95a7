/* Loading a name once: of any number of callers one loads, and the others take what it loaded. */
#pragma once

#include <jansson.h>
#include <tcopy.h>

#include "src/base/error.h"

struct once {
	tcopy_client *client;
	const char *name;
	tcopy_lock_options lock_options;
	bool is_persistent;

	/* Gives the source that a load would have now, which the caller owns. */
	int (*describe)(void *context, json_t **sourcep, struct error *error);
	/* Publishes the name, or fails with ERROR_CONFLICT if that exists. */
	int (*load)(void *context, uint64_t *version, struct error *error);
	void *context;
};

int once_run(const struct once *once, uint64_t *version, bool *has_loaded, struct error *error);
