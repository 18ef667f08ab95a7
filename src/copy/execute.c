/*
 * Between the host and a GPU, a copy goes in chunks through the stream's staging slots, so that the
 * host works on one chunk while the GPU transfers the next. A chunk takes three steps: gather into
 * a dense buffer, transfer, scatter. The buffer holds the narrower dtype in the GPU side's order,
 * so a dense GPU tensor of that dtype needs no kernel.
 */
#include "src/copy/execute.h"

#include "src/copy/chunks.h"
#include "src/device/host/host.h"

/* A chunk's way: @fill runs on the source's device, and @drain on the other. */
struct crossing {
	unsigned slot;
	struct staging staging;
	struct plan fill;
	struct plan drain;
	uint64_t n_bytes;
};

/* Waits for the chunk's slot. */
static int crossing_init(struct crossing *crossing, const struct chunks *chunks, int64_t index,
                         struct stream *stream, struct error *error)
{
	struct plan_side buffer = { .dtype = plan_transfer_dtype(chunks->plan) };
	bool to_gpu = device_is_host(chunks->plan->src.device);
	struct staging *staging = &crossing->staging;
	struct plan chunk;

	crossing->slot = index % STAGING_COUNT;
	if (stream->device->ops->staging_get(stream, crossing->slot, staging, error) < 0)
		return -1;

	chunks_get(chunks, index, &chunk);
	plan_through(&chunk, &buffer, to_gpu ? &chunk.dst : &chunk.src, &crossing->fill,
	             &crossing->drain);
	crossing->fill.dst.device = chunk.src.device;
	crossing->fill.dst.address = to_gpu ? staging->host : staging->scratch;
	crossing->drain.src.device = chunk.dst.device;
	crossing->drain.src.address = to_gpu ? staging->scratch : staging->host;
	crossing->n_bytes = (uint64_t)(crossing->fill.n_elements * dtype_size(buffer.dtype));
	return 0;
}

static int upload(const struct crossing *crossing, struct stream *stream, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	const struct plan *drain = &crossing->drain;
	bool direct = plan_kind(drain) == PLAN_DENSE;

	if (ops->upload(stream, direct ? drain->dst.address : drain->src.address,
	                crossing->staging.host, crossing->n_bytes, error) < 0 ||
	    (!direct && ops->copy(stream, drain, error) < 0))
		return -1;
	return ops->staging_put(stream, crossing->slot, error);
}

static int download(const struct crossing *crossing, struct stream *stream, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	const struct plan *fill = &crossing->fill;
	bool direct = plan_kind(fill) == PLAN_DENSE;

	if ((!direct && ops->copy(stream, fill, error) < 0) ||
	    ops->download(stream, crossing->staging.host,
	                  direct ? fill->src.address : fill->dst.address, crossing->n_bytes,
	                  error) < 0)
		return -1;
	return ops->staging_put(stream, crossing->slot, error);
}

static int copy_to_gpu(const struct chunks *chunks, struct stream *stream, struct error *error)
{
	struct crossing crossing;

	for (int64_t i = 0; i < chunks->count; i++) {
		if (crossing_init(&crossing, chunks, i, stream, error) < 0)
			return -1;
		host_copy(&crossing.fill);
		if (upload(&crossing, stream, error) < 0)
			return -1;
	}
	return 0;
}

static int copy_from_gpu(const struct chunks *chunks, struct stream *stream, struct error *error)
{
	struct crossing crossing;
	int64_t n_requested = 0;

	for (int64_t i = 0; i < chunks->count; i++) {
		for (; n_requested < MIN(i + STAGING_COUNT, chunks->count); n_requested++)
			if (crossing_init(&crossing, chunks, n_requested, stream, error) < 0 ||
			    download(&crossing, stream, error) < 0)
				return -1;
		if (crossing_init(&crossing, chunks, i, stream, error) < 0)
			return -1;
		host_copy(&crossing.drain);
	}
	return 0;
}

int execute_queue(const struct plan *plan, struct stream *stream, struct error *error)
{
	struct chunks chunks;

	if (plan->dst.device == plan->src.device)
		return stream->device->ops->copy(stream, plan, error);

	if (!device_is_host(plan->dst.device) && !device_is_host(plan->src.device))
		return error_set(error, ERROR_UNSUPPORTED,
		                 "there is no route between two GPUs: copy through a host tensor");

	chunks_init(&chunks, plan, STAGING_BYTES);
	if (device_is_host(plan->src.device))
		return copy_to_gpu(&chunks, stream, error);
	return copy_from_gpu(&chunks, stream, error);
}

struct device *execute_choose_device(const struct plan *plan)
{
	return device_is_host(plan->src.device) ? plan->dst.device : plan->src.device;
}

int execute(const struct plan *plan, struct stream *stream, struct error *error)
{
	struct error later;

	if (plan->n_elements == 0)
		return 0;
	if (execute_queue(plan, stream, error) < 0) {
		stream->device->ops->synchronise(stream, &later);
		return -1;
	}
	return stream->device->ops->synchronise(stream, error);
}
