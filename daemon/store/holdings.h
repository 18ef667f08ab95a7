/* Adds up what one client holds. Only one such sum can be in use at a time. */
#pragma once

#include "daemon/store/handles.h"

struct holdings {
	const struct device *device; /* if it is set, only its memory counts */
	uint64_t walk;
	size_t n_steps; /* the work so far */
	uint64_t n_bytes;
	uint64_t n_exclusive_bytes; /* that only references which end with the client hold */
	struct edition *current, *superseded; /* lists, by next_met */
	size_t n_editions;
};

void holdings_init(struct holdings *holdings);
void holdings_add(struct holdings *holdings, const struct grant *grant, bool ends_with_client);

/* The bytes that parked handles hold on @device, or with NULL on all. It leaves a sum's lists
 * alone. */
uint64_t holdings_count_parked(const struct handles *handles, const struct device *device);
