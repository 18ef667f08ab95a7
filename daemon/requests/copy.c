/* A copy is planned here, and holds its two tensors until it has run. */
#include <stdlib.h>

#include "daemon/requests/requests.h"
#include "daemon/server/server.h"
#include "src/copy/chunks.h"
#include "src/copy/execute.h"
#include "src/device/host/host.h"

/* A host copy of this size takes less time than handing it to the worker. */
#define INLINE_BYTES (64 * KIB)
/* About a millisecond of work, after which other jobs get their turn. */
#define HOST_STEP_BYTES (32 * MIB)
#define GPU_STEP_BYTES GIB

struct side {
	struct tensor *tensor;
	bool writable;
	struct layout layout;
};

struct copy {
	struct call call;
	struct tensor *dst, *src;
	struct plan plan;
	struct chunks steps;
	int64_t n_steps_done;
	struct worker *worker;
	struct ticket ticket;
	struct job job;
};

static int side_init(struct side *side, const struct connection *connection,
                     const Tcopy__Copy__Side *message, struct error *error)
{
	struct handle *handle;

	if (!message)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a copy needs a destination and a source");
	if (handles_find_tensor(&connection->handles, message->handle, &handle, error) < 0)
		return -1;

	side->tensor = handle->tensor;
	side->writable = handle->writable;
	if (!message->view) {
		tensor_get_layout(side->tensor, &side->layout);
		return 0;
	}
	if (wire_to_layout(message->view, &side->layout, error) < 0)
		return -1;
	return layout_check_bounds(&side->layout, side->tensor->storage->n_bytes, error);
}

static struct operand operand_of(const struct side *side)
{
	const struct storage *storage = side->tensor->storage;

	return (struct operand){ storage->heap->device,
		                 storage->range ? range_address(storage->range) : 0,
		                 &side->layout };
}

static int plan_sides(const struct side *dst, const struct side *src, bool reshape,
                      struct plan *plan, struct device **devicep, struct error *error)
{
	struct operand to = operand_of(dst);
	struct operand from = operand_of(src);

	if (plan_request(&to, &from, dst->writable, reshape, plan, error) < 0)
		return -1;
	*devicep = execute_choose_device(plan);
	return 0;
}

static int copy_step(struct job *job, struct stream *stream, struct error *error)
{
	struct copy *copy = CONTAINER_OF(job, struct copy, job);
	struct plan step;

	chunks_get(&copy->steps, copy->n_steps_done++, &step);
	if (execute(&step, stream, error) < 0)
		return -1;
	return copy->n_steps_done < copy->steps.count;
}

static void copy_free(struct copy *copy)
{
	tensor_unref(copy->dst);
	tensor_unref(copy->src);
	connection_release(copy->call.connection);
	free(copy);
}

static void copy_finish(struct job *job, struct error *failure)
{
	struct copy *copy = CONTAINER_OF(job, struct copy, job);

	if (failure)
		call_fail(&copy->call, failure);
	else
		call_succeed(&copy->call);
	order_leave(&copy->call.connection->order, &copy->ticket);
	copy_free(copy);
}

static void copy_start(struct ticket *ticket)
{
	struct copy *copy = CONTAINER_OF(ticket, struct copy, ticket);

	worker_submit(copy->worker, &copy->job);
}

static int queue_copy(const struct call *call, struct tensor *dst, struct tensor *src,
                      const struct plan *plan, const struct device *device, struct error *error)
{
	uint64_t storages[] = { dst->storage->id, src->storage->id };
	bool touches_host = device_is_host(plan->dst.device) || device_is_host(plan->src.device);
	struct copy *copy = calloc(1, sizeof(*copy));

	if (!copy)
		return error_no_memory(error);

	copy->call = *call;
	copy->dst = tensor_ref(dst);
	copy->src = tensor_ref(src);
	copy->plan = *plan;
	chunks_init(&copy->steps, &copy->plan, touches_host ? HOST_STEP_BYTES : GPU_STEP_BYTES);
	copy->worker = devices_get(&call->connection->server->devices, device)->worker;
	copy->ticket.start = copy_start;
	copy->job.step = copy_step;
	copy->job.finish = copy_finish;
	connection_hold(call->connection);
	if (order_enter(&call->connection->order, &copy->ticket, storages, ARRAY_SIZE(storages),
	                error) < 0) {
		copy_free(copy);
		return -1;
	}
	return 0;
}

int request_copy(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const struct order *order = &call->connection->order;
	struct device *device;
	struct plan plan;
	struct side dst;
	struct side src;

	if (side_init(&dst, call->connection, request->copy->destination, error) < 0 ||
	    side_init(&src, call->connection, request->copy->source, error) < 0 ||
	    plan_sides(&dst, &src, request->copy->reshape, &plan, &device, error) < 0)
		return -1;

	if (plan.n_elements > 0) {
		if (!device_is_host(device) ||
		    plan.n_elements * dtype_size(plan.dst.dtype) > INLINE_BYTES ||
		    order_is_busy(order, dst.tensor->storage->id) ||
		    order_is_busy(order, src.tensor->storage->id))
			return queue_copy(call, dst.tensor, src.tensor, &plan, device, error);
		host_copy(&plan);
	}
	call_succeed(call);
	return 0;
}
