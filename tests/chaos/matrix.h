/*
 * Matrices of int32 whose shape and values follow from a seed, so that any process can check every
 * byte. A wrong one ends the process. A function returns false if a restart interrupted it.
 */
#pragma once

#include "tests/chaos/actor.h"

struct matrix {
	uint32_t seed;
	tcopy_tensor tensor;
};

struct mapped_matrix {
	uint32_t seed;
	tcopy_mapping *mapping;
	tcopy_tensor_info info;
	uint64_t era;
};

/* Delete the tensor whatever this returns. */
bool matrix_make(struct actor *actor, struct matrix *matrix);
bool matrix_verify(struct actor *actor, struct matrix matrix);

/* Replaces what @mapped holds, which may be zeros. */
bool matrix_map(struct actor *actor, struct matrix matrix, struct mapped_matrix *mapped);
void mapped_matrix_verify(struct actor *actor, const struct mapped_matrix *mapped);
