/*
 * The planner: a pure function from two operands to the simplest loop nest that copies one to the
 * other. Everything that can be wrong with a copy is found here, before a byte is written.
 */
#pragma once

#include "src/tensor/layout.h"

struct device;

/* All that planning knows about a device. It is the first member of struct device. */
struct device_traits {
	bool is_host; /* the host can address its memory */
};

static inline bool device_is_host(const struct device *device)
{
	return ((const struct device_traits *)device)->is_host;
}

/* One side of a copy. The layout's offset counts from @base, an address on @device. */
struct operand {
	struct device *device;
	uintptr_t base;
	const struct layout *layout;
};

struct plan_side {
	struct device *device;
	uintptr_t address; /* of the first element; aligned unless it is in private host memory */
	enum dtype dtype;
	int64_t strides[LAYOUT_MAX_RANK]; /* in bytes */
	unsigned flags; /* the source's apply before the conversion, the destination's after it */
};

/*
 * Dimension 0 is the innermost. The destination's strides are positive and rise with the
 * dimension; the source's may be anything. The rank is at least 1, and above that no size is 1 and
 * no two neighbours could be merged. The two sides share no byte.
 */
struct plan {
	int64_t n_elements; /* 0 if there is nothing to do */
	int64_t job_bytes;  /* read and written by the whole copy, of which this may be a part */
	unsigned rank;
	int64_t shape[LAYOUT_MAX_RANK];
	struct plan_side dst, src;
};

enum plan_kind {
	PLAN_DENSE,     /* one run of bytes, the same on both sides */
	PLAN_ROWS,      /* dimension 0 is the one to walk on both sides */
	PLAN_TRANSPOSE, /* the source's elements lie closest along another dimension */
};

#define PLAN_SIDES_OVERLAP 1

/* Returns PLAN_SIDES_OVERLAP for a copy that is in order, but whose plan must not run as it is. */
int plan_copy(const struct operand *dst, const struct operand *src, struct plan *plan,
              struct error *error);

/* Sets all but the strides. */
void plan_side_init(struct plan_side *side, const struct operand *operand);

/* Whether the spans share a byte. The elements may still be apart. */
bool operands_overlap(const struct operand *a, const struct operand *b);

/* Restores the rules above, and the count, after a change to the shape or the strides. */
void plan_simplify(struct plan *plan);

/* Whether values change on their way. If not, every bit is kept. */
static inline bool plan_converts(const struct plan *plan)
{
	return plan->dst.dtype != plan->src.dtype || plan->dst.flags != plan->src.flags;
}

/* Of its wider side. */
static inline int64_t plan_bytes(const struct plan *plan)
{
	return plan->n_elements * MAX(dtype_size(plan->dst.dtype), dtype_size(plan->src.dtype));
}

enum plan_kind plan_kind(const struct plan *plan);

/* The dimension in which the source takes its smallest steps, broadcast ones aside. */
unsigned plan_source_inner(const struct plan *plan);

/*
 * Cuts a copy in two at a dense buffer, whose elements lie in the order of @like, one of the
 * plan's sides. Only the device, address and dtype of @buffer are read.
 */
void plan_through(const struct plan *plan, const struct plan_side *buffer,
                  const struct plan_side *like, struct plan *fill, struct plan *drain);

/* The narrower of the two dtypes: the one to carry between devices. */
enum dtype plan_transfer_dtype(const struct plan *plan);
