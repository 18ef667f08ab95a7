/* One copy: its destination and its source, each a tensor or an array. */
#pragma once

#include "client/memory/mapping.h"
#include "src/plan/schedule.h"

/* One side of a copy: a held tensor, or the caller's array. A zeroed one needs no deinit. */
struct end {
	struct handle *handle;
	struct import *import; /* of the tensor, if the router has mapped it */
	/* Of an array: */
	struct device *device;
	uintptr_t address;
	struct packed_layout layout;
	int64_t *dims;
	struct array_place place;
};

void end_deinit(struct end *end, tcopy_client *client);
void end_get_layout(const struct end *end, struct layout *layout);
const struct device_id *end_device_id(const struct end *end);
/* An order in which only the very same elements are equal. */
int end_compare(const struct end *a, const struct end *b);

struct pair {
	struct end dst, src;
};

static inline bool pair_is_between_tensors(const struct pair *pair)
{
	return pair->dst.handle && pair->src.handle;
}

/* Stands for a tensor's GPU in a plan that this process does not run itself. */
extern struct device remote_gpu;

/* Plans a pair as if its tensor's storage were at @base on @device. */
int pair_schedule(const struct pair *pair, bool reshape, struct device *device, uintptr_t base,
                  struct schedule *schedule, struct error *error);
/* Plans a pair of tensors where the router has mapped them. */
int pair_schedule_mapped(const struct pair *pair, bool reshape, struct schedule *schedule,
                         struct error *error);
