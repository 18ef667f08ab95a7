#include "src/plan/chunks.h"

#include <stdlib.h>

/* Cuts fall on multiples of this many elements, so that chunks start on whole cache lines. */
#define CUT_ALIGNMENT 64

/*
 * The dimension whose runs of memory are longest on its tighter side. Halving it costs least:
 * outer dimensions go first, and a transpose ends up in squares.
 */
static unsigned longest_dimension(const struct chunks *chunks)
{
	const struct plan *plan = chunks->plan;
	int64_t longest_bytes = 0;
	unsigned longest = 0;

	for (unsigned i = 0; i < plan->rank; i++) {
		int64_t src_step = llabs(plan->src.strides[i]);
		int64_t step = src_step ? MIN(src_step, plan->dst.strides[i])
		                        : plan->dst.strides[i];

		if (chunks->shape[i] > 1 && chunks->shape[i] * step >= longest_bytes) {
			longest_bytes = chunks->shape[i] * step;
			longest = i;
		}
	}
	return longest;
}

void chunks_init(struct chunks *chunks, const struct plan *plan, int64_t max_bytes)
{
	int64_t element_bytes = MAX(dtype_size(plan->dst.dtype), dtype_size(plan->src.dtype));
	int64_t max_elements = MAX(max_bytes / element_bytes, 1);
	int64_t n_elements = plan->n_elements;

	chunks->plan = plan;
	chunks->count = 0;
	if (n_elements == 0)
		return;

	for (unsigned i = 0; i < plan->rank; i++)
		chunks->shape[i] = plan->shape[i];
	while (n_elements > max_elements) {
		int64_t *size = &chunks->shape[longest_dimension(chunks)];
		int64_t half = divide_up(*size, 2);

		if (half > CUT_ALIGNMENT)
			half = (int64_t)align_up(half, CUT_ALIGNMENT);
		*size = half;
		n_elements = 1;
		for (unsigned i = 0; i < plan->rank; i++)
			n_elements *= chunks->shape[i];
	}

	chunks->count = 1;
	for (unsigned i = 0; i < plan->rank; i++)
		chunks->count *= divide_up(plan->shape[i], chunks->shape[i]);
}

void chunks_get(const struct chunks *chunks, int64_t index, struct plan *chunk)
{
	const struct plan *plan = chunks->plan;

	*chunk = *plan;
	for (unsigned i = 0; i < plan->rank; i++) {
		int64_t n_across = divide_up(plan->shape[i], chunks->shape[i]);
		int64_t start = index % n_across * chunks->shape[i];

		index /= n_across;
		chunk->shape[i] = MIN(chunks->shape[i], plan->shape[i] - start);
		chunk->dst.address += (uintptr_t)(start * plan->dst.strides[i]);
		chunk->src.address += (uintptr_t)(start * plan->src.strides[i]);
	}
	plan_simplify(chunk);
}
