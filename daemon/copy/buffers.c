#include "daemon/copy/buffers.h"

#include <stdlib.h>

/* Buffers see every user's data, so they come from a heap that no client ever maps. */
static const struct heap_key daemon_only = { .ownership = { (uid_t)-1, (gid_t)-1, 0 } };

/* The link to the device's buffer, or else the list's last. */
static struct buffer **find_link(struct buffer **link, const struct device *device)
{
	while (*link && (*link)->allocation.heap->device != device)
		link = &(*link)->next;
	return link;
}

struct buffer *buffers_find(struct buffer *list, const struct device *device)
{
	return *find_link(&list, device);
}

int buffers_get(struct buffer **list, struct allocator *allocator, struct buffer **bufferp,
                struct error *error)
{
	struct buffer **link = find_link(list, allocator->device);
	struct heap *heap;

	if (!*link) {
		if (allocator_get_heap(allocator, daemon_only, &heap, error) < 0)
			return -1;
		*link = calloc(1, sizeof(**link));
		if (!*link)
			return error_no_memory(error);
		(*link)->allocation.heap = heap;
	}
	*bufferp = *link;
	return 0;
}

static void remove_at(struct buffer **link)
{
	struct buffer *buffer = *link;

	*link = buffer->next;
	if (buffer->allocated)
		allocator_release(buffer->allocation.range, buffer->allocation.n_bytes);
	free(buffer);
}

void buffers_free(struct buffer *list)
{
	while (list)
		remove_at(&list);
}

void buffers_take(struct buffer *list, struct buffer **kept)
{
	for (struct buffer *buffer = list; buffer; buffer = buffer->next) {
		struct buffer **link = find_link(kept, buffer->allocation.heap->device);

		if (!*link || (*link)->allocation.n_bytes < buffer->allocation.n_bytes)
			continue;
		buffer->allocation = (*link)->allocation;
		buffer->allocated = true;
		(*link)->allocated = false;
		remove_at(link);
	}
}

/* One that a copy has allocated itself is larger than the one that is kept. */
void buffers_give(struct buffer **list, struct buffer **kept)
{
	while (*list) {
		struct buffer *buffer = *list;
		struct buffer **link = find_link(kept, buffer->allocation.heap->device);

		if (!buffer->allocated) {
			remove_at(list);
			continue;
		}
		if (*link)
			remove_at(link);
		*list = buffer->next;
		buffer->next = *kept;
		*kept = buffer;
	}
}
