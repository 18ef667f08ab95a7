#include "daemon/work/pool.h"

#include <assert.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <utlist.h>

#include "src/base/util.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, n_bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, n_bytes)
#endif

#define BLOCK_BYTES ((size_t)256 * KIB)
#define SIZE_STEP 8

/* It is aligned to its size, and its objects follow it. */
struct block {
	size_t object_bytes;
	size_t n_used;
	size_t n_touched_bytes;
	void *freed; /* each starts with a pointer to the next */
	struct block *prev, *next;
};

/* The blocks with room, for each size. */
static struct block *open_blocks[POOL_MAX_BYTES / SIZE_STEP + 1];

static bool has_room(const struct block *block)
{
	return block->freed || block->n_touched_bytes + block->object_bytes <= BLOCK_BYTES;
}

static struct block *block_new(size_t object_bytes)
{
	char *room = mmap(NULL, 2 * BLOCK_BYTES, PROT_READ | PROT_WRITE,
	                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t n_before = BLOCK_BYTES - (uintptr_t)room % BLOCK_BYTES;
	struct block *block;

	if (room == MAP_FAILED)
		return NULL;

	munmap(room, n_before);
	if (n_before < BLOCK_BYTES)
		munmap(room + n_before + BLOCK_BYTES, BLOCK_BYTES - n_before);
	block = (void *)(room + n_before);
	*block = (struct block){ .object_bytes = object_bytes, .n_touched_bytes = sizeof(*block) };
	return block;
}

void *pool_allocate(size_t n_bytes)
{
	size_t object_bytes = align_up(n_bytes, SIZE_STEP);
	struct block **list = &open_blocks[object_bytes / SIZE_STEP];
	struct block *block;
	void *object;

	assert(n_bytes > 0 && n_bytes <= POOL_MAX_BYTES);
	if (!*list) {
		block = block_new(object_bytes);
		if (!block)
			return NULL;
		DL_APPEND(*list, block);
	}

	block = *list;
	object = block->freed ? block->freed : (char *)block + block->n_touched_bytes;
	ASAN_UNPOISON_MEMORY_REGION(object, object_bytes);
	if (block->freed)
		block->freed = *(void **)object;
	else
		block->n_touched_bytes += object_bytes;
	block->n_used++;
	if (!has_room(block))
		DL_DELETE(*list, block);
	return object;
}

void pool_free(void *object)
{
	struct block *block = (void *)((uintptr_t)object & ~(BLOCK_BYTES - 1));
	struct block **list;

	if (!object)
		return;

	list = &open_blocks[block->object_bytes / SIZE_STEP];
	if (!has_room(block))
		DL_APPEND(*list, block);
	*(void **)object = block->freed;
	block->freed = object;
	ASAN_POISON_MEMORY_REGION(object, block->object_bytes);

	/* The last block with room stays, for the next object. */
	if (--block->n_used == 0 && (*list)->next) {
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list
		DL_DELETE(*list, block);
		ASAN_UNPOISON_MEMORY_REGION(block, BLOCK_BYTES);
		munmap(block, BLOCK_BYTES);
	}
}
