#include "src/copy/crossing.h"

#include "src/device/device.h"

void crossing_init(struct crossing *crossing, const struct plan *plan, enum dtype dtype,
                   const struct plan_side *like)
{
	plan_through(plan, &(struct plan_side){ .dtype = dtype }, like, &crossing->fill,
	             &crossing->drain);
	crossing->fill.dst.device = plan->src.device;
	crossing->drain.src.device = plan->dst.device;
	crossing->n_bytes = (uint64_t)(crossing->fill.n_elements * dtype_size(dtype));
}

void crossing_init_chunk(struct crossing *crossing, const struct chunks *chunks, int64_t index)
{
	struct plan chunk;

	chunks_get(chunks, index, &chunk);
	crossing_init(crossing, &chunk, plan_transfer_dtype(&chunk),
	              device_is_host(chunk.dst.device) ? &chunk.src : &chunk.dst);
}
