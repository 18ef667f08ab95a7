/*
 * Moves a tensor of any size and layout through a bounded buffer, in the order that a file has
 * it.
 */
#pragma once

#include <tcopy.h>

#include "src/base/error.h"

#define PIECE_MAX_BYTES (16 * MIB)

/* A run of a tensor's elements in row-major order. */
struct piece {
	tcopy_tensor view;
	tcopy_array array; /* the buffer, with the view's shape */
	int64_t position;  /* of its first byte among the whole tensor's */
	int64_t n_bytes;
};

typedef int piece_visitor(const struct piece *piece, void *context, struct error *error);

/* Visits each piece in order. @buffer has PIECE_MAX_BYTES, and holds elements of @buffer_dtype. */
int pieces_visit(tcopy_client *client, tcopy_tensor tensor, void *buffer, tcopy_dtype buffer_dtype,
                 piece_visitor *visit, void *context, struct error *error);
