#include "client/copy/pair.h"

#include <stdlib.h>

struct device remote_gpu;

void end_deinit(struct end *end, tcopy_client *client)
{
	import_put(client, end->import);
	handle_put(client, end->handle);
	free(end->dims);
	*end = (struct end){ 0 };
}

void end_get_layout(const struct end *end, struct layout *layout)
{
	if (end->handle)
		handle_get_layout(end->handle, layout);
	else
		layout_unpack(&end->layout, end->dims, layout);
}

static uint64_t start_of(const struct end *end)
{
	return end->handle ? end->handle->storage : end->address;
}

int end_compare(const struct end *a, const struct end *b)
{
	const struct end *ends[] = { a, b };
	const int64_t *dims[2];
	uint64_t keys[2][5];
	int order;

	if (start_of(a) != start_of(b))
		return start_of(a) < start_of(b) ? -1 : 1;
	for (size_t i = 0; i < 2; i++) {
		const struct handle *handle = ends[i]->handle;
		const struct packed_layout *layout = handle ? &handle->layout : &ends[i]->layout;

		keys[i][0] = layout->rank;
		keys[i][1] = layout->dtype;
		keys[i][2] = layout->flags;
		keys[i][3] = (uint64_t)layout->offset;
		keys[i][4] = (uintptr_t)ends[i]->device;
		dims[i] = handle ? handle->dims : ends[i]->dims;
	}
	order = memcmp(keys[0], keys[1], sizeof(keys[0]));
	return order ? order : memcmp(dims[0], dims[1], 2 * keys[0][0] * sizeof(int64_t));
}

const struct device_id *end_device_id(const struct end *end)
{
	return end->handle ? &end->handle->device : &end->device->id;
}

static struct operand operand_of(const struct end *end, struct device *device, uintptr_t base,
                                 struct layout *layout)
{
	end_get_layout(end, layout);
	return end->handle ? (struct operand){ device, base, layout }
	                   : (struct operand){ end->device, end->address, layout };
}

int pair_schedule(const struct pair *pair, bool reshape, struct device *device, uintptr_t base,
                  struct schedule *schedule, struct error *error)
{
	struct layout layouts[2];
	struct operand dst = operand_of(&pair->dst, device, base, &layouts[0]);
	struct operand src = operand_of(&pair->src, device, base, &layouts[1]);

	return schedule_init(schedule, &dst, &src, !pair->dst.handle || pair->dst.handle->writable,
	                     reshape, error);
}

static struct operand mapped_operand(const struct handle *handle, const struct import *import,
                                     struct layout *layout)
{
	handle_get_layout(handle, layout);
	return (struct operand){ import->memory.device,
		                 import->memory.address + handle->segment_offset, layout };
}

/* The planner sees an overlap only within one mapping, and a read-only handle has another. */
int pair_schedule_mapped(const struct pair *pair, bool reshape, struct schedule *schedule,
                         struct error *error)
{
	const struct end *to = &pair->dst, *from = &pair->src;
	bool is_one_storage = to->handle->storage == from->handle->storage;
	struct layout layouts[2];
	struct operand dst = mapped_operand(to->handle, to->import, &layouts[0]);
	struct operand src = mapped_operand(from->handle, (is_one_storage ? to : from)->import,
	                                    &layouts[1]);

	return schedule_init(schedule, &dst, &src, to->handle->writable, reshape, error);
}
