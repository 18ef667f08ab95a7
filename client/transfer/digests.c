#include "client/transfer/digests.h"

#include <stdlib.h>

#include "src/base/checksum.h"
#include "src/base/patience.h"
#include "src/base/thread.h"
#include "src/base/thread_pool.h"

#define N_SPOTS 4
#define SPOT_BYTES 64
/* Each spot is a miss in the caches, which a small part is not worth. */
#define MIN_SPOT_PITCH (128 * KIB)
/* A digest is the sum of its blocks' hashes, so that threads can share a large part. */
#define BLOCK_BYTES (4 * MIB)
/* Between two looks at the caller's patience. */
#define BLOCKS_PER_ROUND 256
#define MAX_THREADS 16

struct block {
	size_t part;
	uint64_t offset;
	const void *bytes;
	size_t n_bytes;
	struct wide_checksum hash;
};

struct digesting {
	struct parts *parts;
	uint64_t seed;
	tcopy_digest *digests;
	struct thread_pool *pool;
	struct waiting waiting;
	char *buffer; /* for a GPU's block */
	struct block blocks[BLOCKS_PER_ROUND];
	size_t n_blocks;
};

int parts_glance(struct parts *parts, struct part *part, uint64_t seed, uint64_t *glance,
                 struct error *error)
{
	char spots[N_SPOTS * SPOT_BYTES];
	int64_t n_bytes = (int64_t)part->n_bytes;
	int64_t n_spots = MIN(divide_up(n_bytes, MIN_SPOT_PITCH), N_SPOTS);
	int64_t spot_bytes = MIN(n_bytes, SPOT_BYTES), pitch = (n_bytes - spot_bytes) / n_spots;

	if (parts_map(parts, part, error) < 0 ||
	    rows_copy((struct rows){ parts->client->host, (uintptr_t)spots, spot_bytes },
	              (struct rows){ part->device,
	                             part->address + pitch / 2 / SPOT_BYTES * SPOT_BYTES, pitch },
	              n_spots, spot_bytes, error) < 0)
		return -1;

	*glance = checksum(spots, n_spots * spot_bytes, seed);
	return 0;
}

static void hash_block(void *context, int64_t index)
{
	struct digesting *digesting = context;
	struct block *block = &digesting->blocks[index];

	block->hash = checksum_wide(block->bytes, block->n_bytes, digesting->seed + block->offset);
}

static int finish_round(struct digesting *digesting, struct error *error)
{
	thread_pool_run(digesting->pool, (int64_t)digesting->n_blocks, hash_block, digesting);
	for (size_t i = 0; i < digesting->n_blocks; i++) {
		const struct block *block = &digesting->blocks[i];

		digesting->digests[block->part].words[0] += block->hash.low;
		digesting->digests[block->part].words[1] += block->hash.high;
	}
	digesting->n_blocks = 0;
	return waiting_go_on(&digesting->waiting, error);
}

static int add_block(struct digesting *digesting, size_t index, uint64_t offset,
                     struct error *error)
{
	const struct part *part = &digesting->parts->items[index];
	struct block *block = &digesting->blocks[digesting->n_blocks++];

	*block = (struct block){ index, offset, (const void *)(part->address + offset),
		                 .n_bytes = MIN(part->n_bytes - offset, BLOCK_BYTES) };
	if (device_is_host(part->device))
		return digesting->n_blocks < BLOCKS_PER_ROUND ? 0 : finish_round(digesting, error);

	if (!digesting->buffer && !(digesting->buffer = malloc(BLOCK_BYTES)))
		return error_no_memory(error);
	block->bytes = digesting->buffer;
	if (rows_copy((struct rows){ digesting->parts->client->host, (uintptr_t)block->bytes, 0 },
	              (struct rows){ part->device, part->address + offset, 0 }, 1,
	              (int64_t)block->n_bytes, error) < 0)
		return -1;
	return finish_round(digesting, error);
}

static int add_part(struct digesting *digesting, size_t index, struct error *error)
{
	struct part *part = &digesting->parts->items[index];

	if (parts_map(digesting->parts, part, error) < 0)
		return -1;
	for (uint64_t offset = 0; offset < part->n_bytes; offset += BLOCK_BYTES)
		if (add_block(digesting, index, offset, error) < 0)
			return -1;
	return 0;
}

int parts_digest(struct parts *parts, const uint8_t *chosen, uint64_t seed, tcopy_digest *digests,
                 struct error *error)
{
	struct digesting digesting = { parts, seed, digests, .waiting = waiting_begin(0) };
	int r = thread_pool_new(MIN(thread_count_processors(), MAX_THREADS), &digesting.pool,
	                        error);

	for (size_t i = 0; r == 0 && i < parts->count; i++) {
		digests[i] = (tcopy_digest){ 0 };
		if (chosen[i] && parts->items[i].n_bytes > 0)
			r = add_part(&digesting, i, error);
	}
	if (r == 0)
		r = finish_round(&digesting, error);
	thread_pool_free(digesting.pool);
	free(digesting.buffer);
	return r;
}
