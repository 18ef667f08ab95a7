#include "proto/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "src/base/text.h"

/* Holds a usual message, and is small enough for malloc's fastest path. */
#define FIRST_BLOCK_BYTES 960

struct arena_block {
	struct arena_block *next;
	size_t n_free;
	alignas(max_align_t) char bytes[];
};

void *arena_allocate(struct arena *arena, size_t n_bytes)
{
	struct arena_block *block = arena->blocks;

	n_bytes = align_up(MIN(n_bytes, ARENA_MAX_BYTES + 1), alignof(max_align_t));
	if (!block || block->n_free < n_bytes) {
		size_t size = MAX(n_bytes, MAX(MIN(arena->n_bytes, MIB), FIRST_BLOCK_BYTES));

		block = arena->n_bytes + size <= ARENA_MAX_BYTES ? malloc(sizeof(*block) + size)
		                                                 : NULL;
		if (!block) {
			arena->exhausted = true;
			return NULL;
		}
		block->next = arena->blocks;
		block->n_free = size;
		arena->blocks = block;
		arena->n_bytes += size;
	}

	block->n_free -= n_bytes;
	return block->bytes + block->n_free;
}

void arena_deinit(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;

		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){ 0 };
}

static void *allocate(void *arena, size_t n_bytes)
{
	return arena_allocate(arena, n_bytes);
}

static void keep(void *arena UNUSED, void *pointer UNUSED)
{
}

void *arena_decode(struct arena *arena, const ProtobufCMessageDescriptor *type,
                   const uint8_t *bytes, size_t n_bytes, struct error *error)
{
	ProtobufCAllocator allocator = { allocate, keep, arena };
	ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, n_bytes, bytes);

	if (!message && arena->exhausted)
		error_set(error, ERROR_LIMIT,
		          "no memory to decode a frame of %zu bytes: the limit is %s", n_bytes,
		          text_size(ARENA_MAX_BYTES).chars);
	else if (!message)
		error_set(error, ERROR_INVALID_ARGUMENT,
		          "malformed frame: its %zu bytes are not a %s", n_bytes, type->name);
	return message;
}
