/*
 * Any conversion of a dense row, as a chain of the kernels that a set has: the source's flags, the
 * values, perhaps by way of a common form, and the destination's flags. The common pairs take one.
 */
#pragma once

#include "src/device/host/kernels.h"
#include "src/plan/plan.h"

#define CONVERSION_MAX_STEPS 5

struct conversion {
	int64_t dst_size, src_size;
	unsigned n_steps;
	struct conversion_step {
		host_conversion *kernel;
		int64_t n_parts; /* that the kernel sees in each element */
	} steps[CONVERSION_MAX_STEPS];
};

/* For a plan of which plan_converts() is true. */
void conversion_init(struct conversion *conversion, const struct plan *plan,
                     const struct host_kernels *kernels);

/* Needs processor_reset_float_mode(). If it @streams, whole lines are written past the cache. */
void conversion_run(const struct conversion *conversion, char *dst, const char *src,
                    int64_t n_elements, bool streams);
