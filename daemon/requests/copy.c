/* A batch of copies is checked whole, waits for its turn on its storages, and then runs. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"
#include "daemon/copy/copy_job.h"

/* No storage has this id. Batches that need a buffer queue on it, so that few exist at once. */
#define BUFFER_LINE 0

struct copy {
	struct call call;
	struct ticket ticket;
	struct gpu_wait awakening; /* of a dormant segment */
	uint64_t first_number;
	struct copy_job batch;
};

/* @message is NULL for the tensor's own elements. */
static int read_side(const struct connection *connection, uint64_t id, const Tcopy__Layout *message,
                     struct handle **handlep, struct layout *view, struct error *error)
{
	if (handles_find_tensor(&connection->handles, id, handlep, error) < 0)
		return -1;
	if (!message)
		return 0;
	if (wire_to_layout(message, view, error) < 0)
		return -1;
	return storage_check_view((*handlep)->grant.tensor->storage, view, error);
}

static int add_pair(struct copy *copy, const Tcopy__Copy *message, size_t i, struct error *error)
{
	const Tcopy__Layout *to = message->n_destination_views ? message->destination_views[i]
	                                                       : NULL;
	const Tcopy__Layout *from = message->n_source_views ? message->source_views[i] : NULL;
	const struct connection *connection = copy->call.connection;
	struct layout dst_view;
	struct layout src_view;
	struct handle *dst;
	struct handle *src;

	if (read_side(connection, message->destinations[i], to, &dst, &dst_view, error) < 0 ||
	    read_side(connection, message->sources[i], from, &src, &src_view, error) < 0)
		return -1;
	return copy_job_add(&copy->batch, dst->grant.tensor, to ? &dst_view : NULL, src->grant.tensor,
	                 from ? &src_view : NULL, dst->grant.writable, error);
}

static int name_pair(const struct copy *copy, size_t i, size_t n_pairs, struct error *error)
{
	if (n_pairs == 1 && copy->first_number == 0)
		return -1;
	return error_prefix(error, "pair %" PRIu64, copy->first_number + i);
}

static int add_pairs(struct copy *copy, const Tcopy__Copy *message, struct error *error)
{
	for (size_t i = 0; i < message->n_destinations; i++)
		if (add_pair(copy, message, i, error) < 0)
			return name_pair(copy, i, message->n_destinations, error);
	return 0;
}

static int check_counts(const Tcopy__Copy *message, struct error *error)
{
	size_t count = message->n_destinations;

	if (message->n_sources != count ||
	    (message->n_destination_views != 0 && message->n_destination_views != count) ||
	    (message->n_source_views != 0 && message->n_source_views != count))
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "%zu destinations with %zu views do not pair up with %zu sources "
		                 "with %zu views",
		                 count, message->n_destination_views, message->n_sources,
		                 message->n_source_views);
	return wire_check_batch(count, error);
}

static void copy_free(struct copy *copy)
{
	copy_job_deinit(&copy->batch);
	connection_release(copy->call.connection);
	free(copy);
}

static void on_done(struct copy_job *batch, struct error *failure)
{
	struct copy *copy = CONTAINER_OF(batch, struct copy, batch);

	if (copy->call.connection->n_reservations > 0)
		buffers_give(&batch->buffers, &copy->call.connection->buffers);
	if (failure) {
		if (batch->failed_pair != SIZE_MAX)
			name_pair(copy, batch->failed_pair, batch->n_pairs, failure);
		shortage_name_holders(copy->call.connection->server, batch->starved, failure);
		call_fail(&copy->call, failure);
	} else {
		call_succeed(&copy->call);
	}
	order_leave(&copy->call.connection->order, &copy->ticket);
	copy_free(copy);
}

static void on_awakened(struct gpu_wait *wait, struct error *failure)
{
	struct copy *copy = CONTAINER_OF(wait, struct copy, awakening);
	struct segment *dormant = failure ? NULL : copy_job_find_dormant(&copy->batch);

	if (failure) {
		copy_job_refuse(&copy->batch, failure, on_done);
	} else if (dormant) {
		*wait = (struct gpu_wait){ .segment = dormant, .done = on_awakened };
		copy->batch.starved = dormant->heap->device;
		devices_await(&copy->call.connection->server->devices, dormant->heap->device, wait);
	} else {
		buffers_take(copy->batch.buffers, &copy->call.connection->buffers);
		copy_job_start(&copy->batch, on_done);
	}
}

/* A client that leaves in good order has waited for its copies. A dead one's only hold memory. */
static void on_turn(struct ticket *ticket)
{
	static const struct error gone = { ERROR_DISCONNECTED, "the client is gone" };
	struct copy *copy = CONTAINER_OF(ticket, struct copy, ticket);

	if (connection_is_open(copy->call.connection) && !copy->call.connection->is_deaf)
		on_awakened(&copy->awakening, NULL);
	else
		copy_job_refuse(&copy->batch, &gone, on_done);
}

static bool must_wait(struct order *order, const uint64_t *storages, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (order_is_busy(order, storages[i]))
			return true;
	return false;
}

/* Returns 1 if the copy is queued, and 0 if it is done already. */
static int run_or_queue(struct copy *copy, struct error *error)
{
	uint64_t storages[2 * WIRE_BATCH_ENTRIES + 1];
	struct order *order = &copy->call.connection->order;
	struct copy_job *batch = &copy->batch;
	size_t count = 0;

	for (size_t i = 0; i < batch->n_pairs; i++) {
		storages[count++] = batch->pairs[i].dst.tensor->storage->id;
		storages[count++] = batch->pairs[i].src.tensor->storage->id;
	}
	if (order_prepare(order, error) < 0)
		return -1;
	if (!batch->only_reserves && copy_job_is_small(batch) && !must_wait(order, storages, count)) {
		copy_job_run_small(batch);
		call_succeed(&copy->call);
		return 0;
	}

	if (batch->buffers)
		storages[count++] = BUFFER_LINE;
	copy->ticket.start = on_turn;
	return order_enter(order, &copy->ticket, storages, count, error) < 0 ? -1 : 1;
}

static int copy_new(const struct call *call, size_t n_pairs, bool reshape, struct copy **copyp,
                    struct error *error)
{
	struct copy *copy = malloc(sizeof(*copy));

	if (!copy)
		return error_no_memory(error);

	copy->call = *call;
	copy->first_number = 0;
	connection_hold(call->connection);
	if (copy_job_init(&copy->batch, n_pairs, reshape, error) < 0) {
		copy_free(copy);
		return -1;
	}
	*copyp = copy;
	return 0;
}

/* Takes the copy. @added is the result of adding its pairs. */
static int submit(struct copy *copy, int added, struct error *error)
{
	int r = added < 0 ? -1 : run_or_queue(copy, error);

	if (r <= 0)
		copy_free(copy);
	return MIN(r, 0);
}

int request_copy(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Copy *message = request->copy;
	struct copy *copy;

	if (check_counts(message, error) < 0 ||
	    copy_new(call, message->n_destinations, message->reshape, &copy, error) < 0)
		return -1;

	copy->first_number = message->first_number;
	return submit(copy, add_pairs(copy, message, error), error);
}

int request_reserve(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const struct handles *handles = &call->connection->handles;
	const Tcopy__Reserve *message = request->reserve;
	struct handle *dst = NULL, *src;
	struct copy *copy;
	int r = 0;

	call->connection->n_reservations++;
	if ((message->destination &&
	     handles_find_tensor(handles, message->destination, &dst, error) < 0) ||
	    handles_find_tensor(handles, message->source, &src, error) < 0 ||
	    copy_new(call, 1, message->reshape, &copy, error) < 0)
		return -1;

	copy->batch.only_reserves = true;
	if (dst)
		r = copy_job_add(&copy->batch, dst->grant.tensor, NULL, src->grant.tensor, NULL,
		              dst->grant.writable, error);
	else
		copy_job_add_need(&copy->batch, src->grant.tensor);
	return submit(copy, r, error);
}

void reservations_end(struct connection *connection, uint64_t count)
{
	connection->n_reservations -= MIN(count, connection->n_reservations);
	if (connection->n_reservations == 0) {
		buffers_free(connection->buffers);
		connection->buffers = NULL;
	}
}

int request_unreserve(const struct call *call, const Tcopy__Request *request,
                      struct error *error UNUSED)
{
	reservations_end(call->connection, request->unreserve->count);
	call_succeed(call);
	return 0;
}
