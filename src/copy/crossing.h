/*
 * The way of some elements from one device to another, in three steps: gather into a dense buffer,
 * transfer, scatter. The executor takes it through a stream's slots, and the library through its
 * staging.
 */
#pragma once

#include "src/plan/chunks.h"

struct crossing {
	struct plan fill;  /* runs on the source's device */
	struct plan drain; /* runs on the destination's */
	uintptr_t host;    /* the host memory between them */
	uint64_t n_bytes;  /* of the buffer */
};

/* The buffer has @dtype, and the order of the side @like. The caller sets its addresses. */
void crossing_init(struct crossing *crossing, const struct plan *plan, enum dtype dtype,
                   const struct plan_side *like);

/*
 * The same for one chunk of a plan with a GPU. The buffer holds the narrower dtype in a GPU side's
 * order, so a dense GPU tensor of that dtype needs no kernel.
 */
void crossing_init_chunk(struct crossing *crossing, const struct chunks *chunks, int64_t index);
