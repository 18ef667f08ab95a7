/* Copy, reserve and unreserve. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/requests/handlers.h"

_Static_assert(WIRE_BATCH_ENTRIES == COPY_MAX_PAIRS, "a request is one job");

struct copy_call {
	struct call call;
	uint64_t first_number;
	struct queued_copy queued;
};

/* @message is NULL for the tensor's own elements. */
static int read_side(const struct session *session, uint64_t id, const Tcopy__Layout *message,
                     struct handle **handlep, struct layout *view, struct error *error)
{
	if (handles_find_tensor(&session->handles, id, handlep, error) < 0)
		return -1;
	if (!message)
		return 0;
	if (wire_to_layout(message, view, error) < 0)
		return -1;
	return storage_check_view(handle_tensor(*handlep)->storage, view, error);
}

static int add_pair(struct copy_call *copy, const Tcopy__Copy *message, size_t i,
                    struct error *error)
{
	const Tcopy__Layout *to = message->n_destination_views ? message->destination_views[i]
	                                                       : NULL;
	const Tcopy__Layout *from = message->n_source_views ? message->source_views[i] : NULL;
	const struct session *session = copy->call.session;
	struct layout dst_view;
	struct layout src_view;
	struct handle *dst;
	struct handle *src;

	if (read_side(session, message->destinations[i], to, &dst, &dst_view, error) < 0 ||
	    read_side(session, message->sources[i], from, &src, &src_view, error) < 0)
		return -1;
	return copy_job_add(&copy->queued.job, handle_tensor(dst), to ? &dst_view : NULL,
	                    handle_tensor(src), from ? &src_view : NULL, dst->grant.writable,
	                    error);
}

static int name_pair(const struct copy_call *copy, size_t i, size_t n_pairs, struct error *error)
{
	if (n_pairs == 1 && copy->first_number == 0)
		return -1;
	return error_prefix(error, "pair %" PRIu64, copy->first_number + i);
}

static int add_pairs(struct copy_call *copy, const Tcopy__Copy *message, struct error *error)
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

static void on_done(struct queued_copy *queued, struct error *failure)
{
	struct copy_call *copy = CONTAINER_OF(queued, struct copy_call, queued);

	if (failure && queued->job.failed_pair != SIZE_MAX)
		name_pair(copy, queued->job.failed_pair, queued->job.n_pairs, failure);
	if (failure)
		call_fail_on(&copy->call, queued->job.starved, failure);
	else
		call_succeed(&copy->call);
	free(copy);
}

/* Takes the copy. @added is the result of adding its pairs. */
static int submit(struct copy_call *copy, int added)
{
	if (added < 0) {
		copy_job_deinit(&copy->queued.job);
		free(copy);
		return -1;
	}
	copy_queue_submit(&copy->queued);
	return 0;
}

static int copy_new(const struct call *call, size_t n_pairs, bool reshape, struct copy_call **copyp,
                    struct error *error)
{
	struct copy_call *copy = malloc(sizeof(*copy));

	if (!copy)
		return error_no_memory(error);

	copy->call = *call;
	copy->first_number = 0;
	copy->queued.queue = &call->connection->copies;
	copy->queued.done = on_done;
	if (copy_job_init(&copy->queued.job, n_pairs, reshape, error) < 0)
		return submit(copy, -1);
	*copyp = copy;
	return 0;
}

int request_copy(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Copy *message = request->copy;
	struct copy_call *copy;

	if (check_counts(message, error) < 0 ||
	    copy_new(call, message->n_destinations, message->reshape, &copy, error) < 0)
		return -1;

	copy->first_number = message->first_number;
	return submit(copy, add_pairs(copy, message, error));
}

int request_reserve(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const struct handles *handles = &call->session->handles;
	const Tcopy__Reserve *message = request->reserve;
	struct handle *dst = NULL, *src;
	struct copy_call *copy;
	int r = 0;

	call->connection->copies.n_reservations++;
	if ((message->destination &&
	     handles_find_tensor(handles, message->destination, &dst, error) < 0) ||
	    handles_find_tensor(handles, message->source, &src, error) < 0 ||
	    copy_new(call, 1, message->reshape, &copy, error) < 0)
		return -1;

	copy->queued.job.only_reserves = true;
	if (dst)
		r = copy_job_add(&copy->queued.job, handle_tensor(dst), NULL, handle_tensor(src),
		                 NULL, dst->grant.writable, error);
	else
		copy_job_add_need(&copy->queued.job, handle_tensor(src));
	return submit(copy, r);
}

int request_unreserve(const struct call *call, const Tcopy__Request *request,
                      struct error *error UNUSED)
{
	copy_queue_end_reservations(&call->connection->copies, request->unreserve->count);
	call_succeed(call);
	return 0;
}
