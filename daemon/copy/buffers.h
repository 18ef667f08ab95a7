/* Temporaries for overlaps and reshapes, in lists that have at most one for each device. */
#pragma once

#include "daemon/memory/allocator.h"

struct buffer {
	struct allocation allocation;
	bool allocated;
	struct copy_job *copy;
	size_t pair; /* of that job, which needs the most of it */
	struct buffer *next;
};

/* NULL if there is none. */
struct buffer *buffers_find(struct buffer *list, const struct device *device);
/* Finds the one on the allocator's device, or adds one of no bytes. */
int buffers_get(struct buffer **list, struct allocator *allocator, struct buffer **bufferp,
                struct error *error);
void buffers_free(struct buffer *list);

/*
 * Memory can be @kept from one job for the next, if they run one at a time. A job takes what is
 * large enough before it starts, and gives all that it has once it is done.
 */
void buffers_take(struct buffer *list, struct buffer **kept);
void buffers_give(struct buffer **list, struct buffer **kept);
