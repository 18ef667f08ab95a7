/*
 * A plan cut into boxes that can run in any order: for threads, for staging buffers, and so that
 * small copies can overtake a large one.
 */
#pragma once

#include "src/plan/plan.h"

struct chunks {
	const struct plan *plan;
	int64_t count;
	int64_t shape[LAYOUT_MAX_RANK]; /* of a whole chunk; those at the edges are smaller */
};

/* No chunk has more than @max_bytes in the wider of the two dtypes. @plan must outlive @chunks. */
void chunks_init(struct chunks *chunks, const struct plan *plan, int64_t max_bytes);

/* Consecutive indexes are neighbours along the destination's innermost dimension. */
void chunks_get(const struct chunks *chunks, int64_t index, struct plan *chunk);
