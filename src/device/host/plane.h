/* Two dimensions of a copy, walked row by row. Every host copy is a loop over such planes. */
#pragma once

#include "src/device/host/conversion.h"
#include "src/device/host/habits.h"

struct plane {
	struct grid dst, src;
	int64_t n_columns, n_rows;
};

/* What happens to each element on its way. */
struct recipe {
	const struct host_kernels *kernels;
	const struct conversion *conversion; /* NULL to keep the bits */
	int64_t dst_size, src_size;
	struct host_habits habits;
	bool is_large;   /* the result would not stay in the cache */
	bool streams;    /* past the cache, where the destination's rows allow it */
	bool prefetches; /* the two sides are unlikely to be in the cache */
};

void plane_copy(const struct plane *plane, const struct recipe *recipe);

/* Asks for the cache lines of some rows, if their elements are close enough to share lines. */
void grid_prefetch(struct grid grid, int64_t n_columns, int64_t n_rows);

/* The counts are cut to what is left of @plane. */
struct plane plane_part(const struct plane *plane, int64_t column, int64_t row, int64_t n_columns,
                        int64_t n_rows);
