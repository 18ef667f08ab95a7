#include "daemon/copy/moves.h"

#include <stdlib.h>

/* A larger copy fills the device by itself. */
#define MOVE_MAX_BYTES (MIB / 2)

/* Marks are even. When they wrap around, a stale one can only refuse a move. */
static uint32_t last_mark;

int moves_init(struct moves *moves, size_t max_count, struct error *error)
{
	*moves = (struct moves){ .mark = last_mark += 2 };
	moves->list = reallocarray(NULL, MAX(max_count, 1), sizeof(*moves->list));
	return moves->list ? 0 : error_no_memory(error);
}

void moves_deinit(struct moves *moves)
{
	free(moves->list);
}

/*
 * Borrowed storages may overlap each other, and need their lenders checked. A dormant segment has
 * no address yet.
 */
static bool is_own_memory_on(const struct device *device, const struct tensor *tensor)
{
	const struct segment *segment = tensor->storage->range.segment;

	return segment->heap->device == device && !segment->loan && !segment->is_dormant;
}

static bool are_alike(const struct tensor *a, const struct tensor *b)
{
	if (a->layout.dtype != b->layout.dtype || a->layout.flags != b->layout.flags ||
	    a->layout.rank != b->layout.rank)
		return false;

	for (unsigned i = 0; i < 2U * a->layout.rank; i++)
		if (a->dims[i] != b->dims[i])
			return false;
	return true;
}

/* A storage has the mark if a move reads it, and one more if a move writes it. */
static bool claim(const struct moves *moves, struct storage *dst, struct storage *src)
{
	if ((dst->move_mark & ~1U) == moves->mark)
		return false;

	dst->move_mark = moves->mark + 1;
	if (src->move_mark == moves->mark + 1)
		return false;
	src->move_mark = moves->mark;
	return true;
}

static uint64_t first_byte(const struct tensor *tensor)
{
	return range_address(tensor->storage->range) +
	       tensor->layout.offset * dtype_size(tensor->layout.dtype);
}

bool moves_add(struct moves *moves, const struct tensor *dst, const struct tensor *src)
{
	int64_t n_bytes = layout_row_major_bytes(&dst->layout, dst->dims);
	struct device *device = moves->count ? moves->device : storage_heap(dst->storage)->device;

	if (n_bytes == 0 || n_bytes > MOVE_MAX_BYTES || !is_own_memory_on(device, dst) ||
	    !is_own_memory_on(device, src) || !are_alike(dst, src) ||
	    !claim(moves, dst->storage, src->storage))
		return false;

	moves->list[moves->count++] = (struct move){ first_byte(dst), first_byte(src), n_bytes };
	moves->n_bytes += n_bytes;
	moves->device = device;
	return true;
}

int moves_step(struct moves *moves, struct stream *stream, int64_t turn_bytes, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	size_t first = moves->n_done;
	struct error later;

	while (moves->n_done < moves->count && turn_bytes > 0)
		turn_bytes -= (int64_t)moves->list[moves->n_done++].n_bytes;
	if (ops->move(stream, moves->list + first, moves->n_done - first, error) < 0) {
		ops->synchronise(stream, &later);
		return -1;
	}
	return ops->synchronise(stream, error) < 0 ? -1 : moves->n_done < moves->count;
}
