#include "daemon/disk/chunk.h"

#include "daemon/memory/run.h"
#include "src/copy/execute.h"

struct gpu_copy {
	struct job job;
	struct run_end dst, src;
	uint64_t n_bytes;
};

static bool continues(const struct chunk *chunk, const struct piece *piece)
{
	uint64_t n_padded = align_up(chunk->n_bytes, RANGE_ALIGNMENT);
	const struct piece *first = chunk->first;

	return piece->state == first->state && n_padded + piece->n_bytes <= CHUNK_BYTES &&
	       range_follows(first->range, chunk->n_bytes, piece->range) &&
	       piece->row.file == first->row.file &&
	       piece->row.offset == first->row.offset + n_padded;
}

bool chunk_next(struct chunk_cursor *cursor, struct chunk *chunk)
{
	while (cursor->next < cursor->end && cursor->next->state != cursor->state)
		cursor->next++;
	if (cursor->next == cursor->end)
		return false;

	*chunk = (struct chunk){ cursor->next, 1, cursor->start,
		                 MIN(cursor->next->n_bytes - cursor->start, CHUNK_BYTES) };
	cursor->start += chunk->n_bytes;
	if (cursor->start < cursor->next->n_bytes)
		return true;

	cursor->start = 0;
	while (++cursor->next < cursor->end && chunk->start == 0 &&
	       continues(chunk, cursor->next)) {
		chunk->n_bytes = align_up(chunk->n_bytes, RANGE_ALIGNMENT) + cursor->next->n_bytes;
		chunk->count++;
	}
	return true;
}

static struct run_end end_of(const struct chunk *chunk)
{
	return run_end_at(chunk->first->range, chunk->start);
}

char *chunk_on_host(const struct chunk *chunk)
{
	return device_is_host(end_of(chunk).device) ? (char *)end_of(chunk).address : NULL;
}

static int copy_step(struct job *job, struct stream *stream, struct error *error)
{
	const struct gpu_copy *copy = CONTAINER_OF(job, struct gpu_copy, job);

	return execute_wait(stream, run_queue(stream, copy->dst, copy->src, copy->n_bytes, error),
	                    error);
}

/* Only a GPU's own worker is sure to have a stream, however full the GPU is. */
static int copy(const struct chunk *chunk, struct run_end dst, struct run_end src,
                struct error *error)
{
	struct gpu_copy on_gpu;

	if (chunk_on_host(chunk)) {
		memcpy((void *)dst.address, (const void *)src.address, chunk->n_bytes);
		return 0;
	}
	on_gpu = (struct gpu_copy){ { .step = copy_step }, dst, src, chunk->n_bytes };
	return worker_run(chunk->first->range.segment->heap->segments->worker, &on_gpu.job, error);
}

int chunk_copy_out(const struct chunk *chunk, struct device *host, char *buffer,
                   struct error *error)
{
	return copy(chunk, (struct run_end){ host, (uintptr_t)buffer }, end_of(chunk), error);
}

int chunk_copy_in(const struct chunk *chunk, struct device *host, const char *buffer,
                  struct error *error)
{
	return copy(chunk, end_of(chunk), (struct run_end){ host, (uintptr_t)buffer }, error);
}

void chunk_sum(const struct chunk *chunk, char *bytes)
{
	uint64_t offset = 0;

	for (struct piece *piece = chunk->first; piece < chunk->first + chunk->count; piece++) {
		uint64_t n_bytes = chunk->count > 1 ? piece->n_bytes : chunk->n_bytes;
		uint64_t start = align_up(offset, RANGE_ALIGNMENT);

		memset(bytes + offset, 0, start - offset);
		piece->checksum += checksum(bytes + start, n_bytes, chunk->start / CHUNK_BYTES);
		offset = start + n_bytes;
	}
}
