/* Copies as the manual defines them, one element at a time, sharing no code with the planner. */
#pragma once

#include "src/tensor/layout.h"
#include "tests/support/random.h"

/* The dtypes up to this one convert in every pair. */
#define REFERENCE_LAST_NUMBER DTYPE_FLOAT8_E8M0FNU

/* A random copy between two buffers. Each layout's offset counts from its buffer's start. */
struct sample {
	struct layout dst, src;
	size_t dst_bytes, src_bytes;
};

/*
 * Draws dtypes, flags, a shape of up to about @max_elements, and two layouts with permuted
 * dimensions, gaps and offsets; the source may broadcast. With @negative_strides, dimensions may be
 * reversed.
 */
void sample_draw(struct sample *sample, struct random *random, int64_t max_elements,
                 bool negative_strides);

size_t reference_dtype_size(enum dtype dtype);
unsigned reference_valid_flags(enum dtype dtype);
void reference_copy(void *dst_buffer, const struct layout *dst, const void *src_buffer,
                    const struct layout *src);
