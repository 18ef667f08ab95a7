/* The memory of a channel's slots, as one member has it mapped. */
#pragma once

#include "client/memory/mapping.h"

struct slots {
	tcopy_mapping
		mapping; /* by which it is parked. Its GPU is the slots', or has pinned them */
	struct memory memory;
	int fd; /* of a reader's on the host, for copy-on-write mappings; else -1 */
};

/* It borrows the descriptor. */
int slots_new(tcopy_client *client, const struct device_id *id, const struct memory_export *export,
              bool writable, bool pinned, struct slots **slotsp, struct error *error);
/* If a GPU may be using them, they are only parked. */
void slots_free(struct slots *slots);

static inline struct device *slots_gpu(const struct slots *slots)
{
	return slots->mapping.gpu;
}

static inline bool slots_are_on_host(const struct slots *slots)
{
	return device_is_host(slots->memory.device);
}
