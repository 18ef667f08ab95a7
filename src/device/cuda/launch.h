/* Chooses the kernels for a plan and works out their arguments, without calling the driver. */
#pragma once

#include "src/device/cuda/kernels.h"
#include "src/plan/plan.h"

/* Keeps every index within 31 bits, and is still so much work that a launch costs nothing. */
#define LAUNCH_MAX_BYTES (256 * MIB)
/* Whole vectors, and the elements before and after them in each row. */
#define LAUNCH_MAX_COUNT 3

struct launch {
	unsigned kernel; /* its place in KERNELS */
	uint32_t n_blocks;
	struct kernel_arguments arguments;
};

/* Refuses a plan that no kernel can run. A misaligned access would cost the whole context. */
int launch_check(const struct plan *plan, struct error *error);

/* @plan is a chunk, of at most LAUNCH_MAX_BYTES, of one that passed launch_check(). */
size_t launch_choose(const struct plan *plan, struct launch launches[LAUNCH_MAX_COUNT]);
