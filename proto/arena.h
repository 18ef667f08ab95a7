/*
 * The memory of one message, freed all at once. It is capped, because a message can decode to 68
 * times its size. A zeroed arena is empty.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "src/base/error.h"

#define ARENA_MAX_BYTES (16 * MIB)

struct arena {
	struct arena_block *blocks;
	size_t n_bytes;
	bool exhausted;
};

/* NULL past the cap, or without memory. */
void *arena_allocate(struct arena *arena, size_t n_bytes);
void arena_deinit(struct arena *arena);

/* Returns the message, which lives as long as @arena, or NULL. */
void *arena_decode(struct arena *arena, const ProtobufCMessageDescriptor *type,
                   const uint8_t *bytes, size_t n_bytes, struct error *error);
