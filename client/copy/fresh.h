/*
 * Filling new host tensors from the caller's own host memory. Nobody else has seen them, so there
 * is no order to keep, no overlap, and nothing that a failure half way would spoil.
 */
#pragma once

#include "client/copy/pair.h"

/* Set the client, and zero the rest. */
struct fresh {
	tcopy_client *client;
	struct import *import; /* of the last tensor, which the next is likely to share */
};

/* Whether the source is such memory. */
bool fresh_can_read(const struct end *source);
/* The two have one shape, and dtypes that convert. */
int fresh_fill(struct fresh *fresh, tcopy_tensor tensor, const struct end *source,
               struct error *error);
void fresh_deinit(struct fresh *fresh);
