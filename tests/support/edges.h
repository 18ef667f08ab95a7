/* The values at which a conversion can go wrong. */
#pragma once

#include <stddef.h>

#include "src/tensor/dtype.h"

struct edges {
	char *bytes; /* the caller frees them */
	int64_t count;
};

/*
 * Every value of an 8- or 16-bit dtype. Of a wider one, the neighbours of every power of two and of
 * the ties at every precision; of a complex one, those of its part, beside others and beside zeros.
 */
struct edges edges_new(enum dtype dtype);
