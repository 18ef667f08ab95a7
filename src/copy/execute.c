/*
 * What a GPU cannot reach directly crosses in chunks through a stream's staging slots, so that one
 * side works on a chunk while the other transfers the next.
 */
#include "src/copy/execute.h"

#include <assert.h>

#include <stdlib.h>

#include "src/copy/crossing.h"
#include "src/device/host/host.h"
#include "src/plan/chunks.h"

/* Places a chunk in its slot of @from and of @to, either of which is NULL for the host. */
static void crossing_init_staged(struct crossing *crossing, const struct chunks *chunks,
                                 int64_t index, unsigned slot, const struct stream *from,
                                 const struct stream *to)
{
	assert(from || to);
	crossing_init_chunk(crossing, chunks, index);
	crossing->host = (from ? from : to)->staging[slot].host;
	crossing->fill.dst.address = from ? from->staging[slot].scratch : crossing->host;
	crossing->drain.src.address = to ? to->staging[slot].scratch : crossing->host;
}

static int upload(const struct crossing *crossing, struct stream *stream, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	const struct plan *drain = &crossing->drain;
	bool direct = plan_kind(drain) == PLAN_DENSE;

	if (ops->upload(stream, direct ? drain->dst.address : drain->src.address, crossing->host,
	                crossing->n_bytes, error) < 0)
		return -1;
	return direct ? 0 : ops->copy(stream, drain, error);
}

static int download(const struct crossing *crossing, struct stream *stream, struct error *error)
{
	const struct device_ops *ops = stream->device->ops;
	const struct plan *fill = &crossing->fill;
	bool direct = plan_kind(fill) == PLAN_DENSE;

	if (!direct && ops->copy(stream, fill, error) < 0)
		return -1;
	return ops->download(stream, crossing->host, direct ? fill->src.address : fill->dst.address,
	                     crossing->n_bytes, error);
}

/* @index counts from the next chunk that @owner stages, so one plan follows on from another. */
static unsigned slot_of(const struct stream *owner, int64_t index)
{
	return (owner->n_staged + (uint64_t)index) % STAGING_COUNT;
}

static int mark_slot(struct stream *stream, unsigned slot, struct error *error)
{
	return stream->device->ops->staging_mark(stream, slot, error);
}

static int wait_for_slot(struct stream *stream, unsigned slot, struct error *error)
{
	return stream->device->ops->staging_wait(stream, slot, error);
}

/* Takes the last download out of its slot, if it is still there. */
static int drain_slot(struct stream *stream, struct error *error)
{
	if (!stream->has_undrained)
		return 0;

	stream->has_undrained = false;
	if (wait_for_slot(stream, slot_of(stream, STAGING_COUNT - 1), error) < 0)
		return -1;
	host_copy(&stream->undrained);
	return 0;
}

static int stage_from_host(const struct plan *plan, struct stream *to, struct error *error)
{
	struct crossing crossing;
	struct chunks chunks;

	/* The source is read here and now, so an earlier plan must have finished writing it. */
	if (to->writes_host && to->device->ops->synchronise(to, error) < 0)
		return -1;

	chunks_init(&chunks, plan, STAGING_BYTES);
	for (int64_t i = 0; i < chunks.count; i++, to->n_staged++) {
		unsigned slot = slot_of(to, 0);

		if (wait_for_slot(to, slot, error) < 0)
			return -1;
		crossing_init_staged(&crossing, &chunks, i, slot, NULL, to);
		host_copy(&crossing.fill);
		if (upload(&crossing, to, error) < 0 || mark_slot(to, slot, error) < 0)
			return -1;
	}
	return 0;
}

/* A chunk is drained once the next is queued, so the last is left to the next plan or the wait. */
static int stage_to_host(const struct plan *plan, struct stream *from, struct error *error)
{
	struct crossing crossing;
	struct chunks chunks;

	chunks_init(&chunks, plan, STAGING_BYTES);
	for (int64_t i = 0; i < chunks.count; i++, from->n_staged++) {
		unsigned slot = slot_of(from, 0);

		crossing_init_staged(&crossing, &chunks, i, slot, from, NULL);
		if (download(&crossing, from, error) < 0 || mark_slot(from, slot, error) < 0 ||
		    drain_slot(from, error) < 0)
			return -1;
		from->undrained = crossing.drain;
		from->has_undrained = true;
	}
	return 0;
}

static int stage_to_peer(const struct plan *plan, struct stream *from, struct stream *to,
                         struct error *error)
{
	struct crossing crossing;
	struct chunks chunks;
	int64_t next = 0;

	chunks_init(&chunks, plan, STAGING_BYTES);
	for (int64_t i = 0; i < chunks.count; i++) {
		unsigned slot;

		for (; next < MIN(i + STAGING_COUNT, chunks.count); next++) {
			slot = slot_of(from, next);
			crossing_init_staged(&crossing, &chunks, next, slot, from, to);
			if (wait_for_slot(to, slot, error) < 0 ||
			    download(&crossing, from, error) < 0 ||
			    mark_slot(from, slot, error) < 0)
				return -1;
		}

		slot = slot_of(from, i);
		crossing_init_staged(&crossing, &chunks, i, slot, from, to);
		if (wait_for_slot(from, slot, error) < 0 || upload(&crossing, to, error) < 0 ||
		    mark_slot(to, slot, error) < 0)
			return -1;
	}
	return 0;
}

int execute_wait(struct stream *stream, int r, struct error *error)
{
	struct error later;

	if (r >= 0 && !device_is_host(stream->device))
		r = drain_slot(stream, error);
	stream->has_undrained = false;
	return stream->device->ops->synchronise(stream, r < 0 ? &later : error) < 0 ? -1 : r;
}

/* @held is the destination's shared stream, if the caller has borrowed it already. */
static int stage_between_gpus(const struct plan *plan, struct stream *from, struct stream *held,
                              struct error *error)
{
	struct device *peer = plan->dst.device;
	struct stream *to = held;
	int r;

	if (!held && peer->ops->stream_borrow(peer, &to, error) < 0)
		return -1;
	r = execute_wait(to, stage_to_peer(plan, from, to, error), error);
	if (!held)
		peer->ops->stream_return(to);
	return r;
}

static const struct plan_side *host_side(const struct plan *plan)
{
	return device_is_host(plan->src.device) ? &plan->src : &plan->dst;
}

/* Takes the host side itself for the buffer. Returns whether it is dense, as that needs. */
static bool crossing_init_direct(struct crossing *crossing, const struct plan *plan)
{
	const struct plan_side *host = host_side(plan);
	struct plan *on_host = host == &plan->src ? &crossing->fill : &crossing->drain;

	crossing_init(crossing, plan, host->dtype, host);
	crossing->host = host->address;
	/* With the same flags on the buffer, it is the GPU's step that applies them. */
	crossing->fill.dst.flags = crossing->drain.src.flags = host->flags;
	return plan_kind(on_host) == PLAN_DENSE;
}

/* Cuts a plan whose host side is dense so that each chunk is one run of it, within @max_bytes. */
static void chunks_init_direct(struct chunks *chunks, const struct plan *plan, int64_t max_bytes)
{
	*chunks = (struct chunks){ .plan = plan, .count = 1 };
	for (unsigned i = 0; i < plan->rank; i++) {
		int64_t stride = llabs(host_side(plan)->strides[i]);

		chunks->shape[i] = stride ? MIN(MAX(max_bytes / stride, 1), plan->shape[i])
		                          : plan->shape[i];
		chunks->count *= divide_up(plan->shape[i], chunks->shape[i]);
	}
}

/* Only this stream uses its scratch memory, and in order, so nothing here waits. */
static int copy_pinned(const struct plan *plan, struct stream *stream, struct error *error)
{
	bool to_gpu = device_is_host(plan->src.device);
	struct crossing crossing;
	struct chunks chunks;
	struct plan chunk;

	stream->writes_host |= !to_gpu;
	chunks_init_direct(&chunks, plan,
	                   plan_kind(plan) == PLAN_DENSE ? INT64_MAX : STAGING_BYTES);
	for (int64_t i = 0; i < chunks.count; i++) {
		chunks_get(&chunks, i, &chunk);
		crossing_init_direct(&crossing, &chunk);
		crossing.fill.dst.address = crossing.drain.src.address = stream->staging[0].scratch;
		if ((to_gpu ? upload : download)(&crossing, stream, error) < 0)
			return -1;
	}
	return 0;
}

static int cross_host(const struct plan *plan, struct stream *stream, struct error *error)
{
	struct device *gpu = stream->device;
	struct crossing whole;
	bool pinned = false;

	if (crossing_init_direct(&whole, plan) &&
	    device_reach(gpu, host_side(plan)->device, whole.host, whole.n_bytes, &pinned, error) <
	            0)
		return -1;

	if (!pinned && device_is_host(plan->dst.device))
		return stage_to_host(plan, stream, error);
	if (drain_slot(stream, error) < 0)
		return -1;
	return pinned ? copy_pinned(plan, stream, error) : stage_from_host(plan, stream, error);
}

static int cross_gpus(const struct plan *plan, struct stream *stream, struct stream *held,
                      struct error *error)
{
	struct device *gpu = stream->device;
	int64_t n_bytes = dtype_size(plan->dst.dtype);
	bool reached;

	for (unsigned i = 0; i < plan->rank; i++)
		n_bytes += (plan->shape[i] - 1) * plan->dst.strides[i];
	if (drain_slot(stream, error) < 0 || device_reach(gpu, plan->dst.device, plan->dst.address,
	                                                  (uint64_t)n_bytes, &reached, error) < 0)
		return -1;

	return reached ? gpu->ops->copy(stream, plan, error)
	               : stage_between_gpus(plan, stream, held, error);
}

bool execute_is_between_gpus(const struct device *dst, const struct device *src)
{
	return dst != src && !device_is_host(dst) && !device_is_host(src);
}

static bool is_between_gpus(const struct plan *plan)
{
	return execute_is_between_gpus(plan->dst.device, plan->src.device);
}

int execute_reserve_shared_stream(struct device *device, struct error *error)
{
	struct stream *stream;

	if (device_is_host(device))
		return 0;
	if (device->ops->stream_borrow(device, &stream, error) < 0)
		return error_prefix(error, "no staging on %s", device_text(device).chars);
	device->ops->stream_return(stream);
	return 0;
}

int execute_reserve(const struct operand *dst, struct device *src, struct error *error)
{
	struct span span = layout_span(dst->layout);
	bool reached;

	if (device_reach(src, dst->device, dst->base + (uintptr_t)span.begin,
	                 (uint64_t)(span.end - span.begin), &reached, error) < 0)
		return -1;
	return reached ? 0 : execute_reserve_shared_stream(dst->device, error);
}

static int route(const struct plan *plan, struct stream *stream, struct stream *held,
                 struct error *error)
{
	if (plan->dst.device == plan->src.device)
		return stream->device->ops->copy(stream, plan, error);
	return is_between_gpus(plan) ? cross_gpus(plan, stream, held, error)
	                             : cross_host(plan, stream, error);
}

struct device *execute_choose_device(const struct plan *plan)
{
	return device_is_host(plan->src.device) ? plan->dst.device : plan->src.device;
}

int execute_queue(const struct plan *plan, struct stream *stream, struct error *error)
{
	return plan->n_elements == 0 ? 0 : route(plan, stream, NULL, error);
}

int execute(const struct plan *plan, struct stream *stream, struct error *error)
{
	return plan->n_elements == 0
	               ? 0
	               : execute_wait(stream, route(plan, stream, NULL, error), error);
}

/* Streams are borrowed in the order of their devices' addresses, so opposite copies cannot lock. */
static int execute_on_two_streams(const struct plan *plan, struct error *error)
{
	struct device *devices[] = { plan->src.device, plan->dst.device };
	bool first = (uintptr_t)devices[1] < (uintptr_t)devices[0];
	struct device *early = devices[first], *late = devices[!first];
	struct stream *streams[2];
	int r;

	if (early->ops->stream_borrow(early, &streams[first], error) < 0)
		return -1;
	r = late->ops->stream_borrow(late, &streams[!first], error);
	if (r == 0) {
		r = execute_wait(streams[0], route(plan, streams[0], streams[1], error), error);
		late->ops->stream_return(streams[!first]);
	}
	early->ops->stream_return(streams[first]);
	return r;
}

int execute_on_shared_streams(const struct plan *plan, struct error *error)
{
	struct device *device = execute_choose_device(plan);
	struct stream *stream;
	int r;

	if (plan->n_elements == 0)
		return 0;
	if (device_is_host(device)) {
		host_copy(plan);
		return 0;
	}
	if (is_between_gpus(plan))
		return execute_on_two_streams(plan, error);

	if (device->ops->stream_borrow(device, &stream, error) < 0)
		return -1;
	r = execute(plan, stream, error);
	device->ops->stream_return(stream);
	return r;
}
