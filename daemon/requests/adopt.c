/*
 * Adopt: the daemon opens a client's own allocation as a segment that it never frees. The lender is
 * told when the daemon and every other process have closed it.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <utlist.h>

#include "daemon/requests/requests.h"
#include "daemon/service/server.h"

struct adoption {
	struct call call;
	uint64_t return_id;
	struct layout layout;
	struct memory_export export;
	struct segment *segment;
	struct gpu_wait start;
	struct job job;
	struct loan loan;
	struct adoption *prev, *next; /* of the lender */
};

static void say_returned(const struct adoption *adoption)
{
	call_succeed(&(struct call){ .connection = adoption->call.connection,
	                             .id = adoption->return_id });
}

static void on_returned(struct loan *loan)
{
	struct adoption *adoption = CONTAINER_OF(loan, struct adoption, loan);
	struct connection *lender = adoption->call.connection;

	if (!loan->lender_is_gone) {
		DL_DELETE(lender->adoptions, adoption);
		say_returned(adoption);
	}
	free(adoption);
}

void adoptions_orphan(struct connection *lender)
{
	struct adoption *adoption;

	DL_FOREACH(lender->adoptions, adoption)
		adoption->loan.lender_is_gone = true;
	lender->adoptions = NULL;
}

static int import(struct job *job, struct stream *stream, struct error *error)
{
	struct adoption *adoption = CONTAINER_OF(job, struct adoption, job);

	return stream->device->ops->import(stream->device, &adoption->export, true,
	                                   &adoption->segment->memory, error);
}

/* From here on the segment owns the adoption. */
static int make_tensor(struct adoption *adoption, struct error *error)
{
	struct connection *lender = adoption->call.connection;
	struct segment *segment = adoption->segment;
	struct grant grant = { .writable = true };
	int r;

	adoption->loan.lender_is_gone = !connection_is_open(lender);
	if (!adoption->loan.lender_is_gone)
		DL_APPEND(lender->adoptions, adoption);
	if (tensor_new(&lender->server->census, segment->heap,
	               segment_borrow(segment, &adoption->loan), &adoption->layout, &grant.tensor,
	               error) < 0)
		return -1;
	r = call_reply_with_tensor(&adoption->call, &grant, error);
	tensor_unref(grant.tensor);
	return r;
}

static void on_imported(struct job *job, struct error *failure)
{
	struct adoption *adoption = CONTAINER_OF(job, struct adoption, job);
	struct call call = adoption->call;
	struct error error;

	if (failure) {
		error_prefix(failure, "the daemon cannot open the memory to adopt");
		call_fail(&call, failure);
		say_returned(adoption);
		segment_free(adoption->segment);
		free(adoption);
	} else if (make_tensor(adoption, &error) < 0) {
		call_fail(&call, &error);
	}
	connection_release(call.connection);
}

static void on_started(struct gpu_wait *start, struct error *failure)
{
	struct adoption *adoption = CONTAINER_OF(start, struct adoption, start);

	if (failure)
		on_imported(&adoption->job, failure);
	else
		worker_submit(adoption->segment->heap->segments->worker, &adoption->job);
}

static int check_place(const struct adoption *adoption, struct error *error)
{
	uint64_t origin = adoption->loan.origin;

	if (adoption->export.sharing != SHARING_IPC ||
	    adoption->export.n_bytes > LAYOUT_MAX_BYTES || origin >= adoption->export.n_bytes ||
	    layout_count(&adoption->layout) == 0)
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"adopting needs an IPC handle and elements inside its allocation, not %s "
			"at byte %" PRIu64 " of %" PRIu64,
			layout_text(&adoption->layout).chars, origin, adoption->export.n_bytes);
	if (origin % (uint64_t)dtype_size(adoption->layout.dtype) != 0)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "byte %" PRIu64 " is not aligned for %s", origin,
		                 dtype_name(adoption->layout.dtype));
	return layout_check_fits(&adoption->layout, adoption->export.n_bytes - origin, error);
}

static int prepare(struct adoption *adoption, const Tcopy__Adopt *adopt, struct error *error)
{
	struct heap_key key = { .sharing = SHARING_IPC, .borrowed = true };
	struct served_device *served;
	struct heap *heap;

	if (!adopt->allocation)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the allocation to adopt is missing");
	if (wire_to_layout(adopt->layout, &adoption->layout, error) < 0 ||
	    wire_to_export(adopt->allocation, FRAME_NO_FD, &adoption->export, error) < 0 ||
	    check_place(adoption, error) < 0 ||
	    call_place(&adoption->call, adopt->device, adopt->mode, &served, &key.ownership,
	               error) < 0 ||
	    allocator_get_heap(served->allocator, key, &heap, error) < 0)
		return -1;
	return segment_new(heap, adoption->export.n_bytes, &adoption->segment, error);
}

int request_adopt(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	const Tcopy__Adopt *adopt = request->adopt;
	struct adoption *adoption = calloc(1, sizeof(*adoption));

	if (!adoption)
		return error_no_memory(error);

	adoption->call = *call;
	adoption->return_id = adopt->return_id;
	adoption->loan = (struct loan){
		.origin = adopt->offset,
		.lender_pid = call->connection->peer.pid,
		.lender_mark = adopt->process,
		.lender_address = adopt->address,
		.on_returned = on_returned,
	};
	if (prepare(adoption, adopt, error) < 0) {
		call_fail(call, error);
		say_returned(adoption);
		free(adoption);
		return 0;
	}

	adoption->job.step = import;
	adoption->job.finish = on_imported;
	adoption->start = (struct gpu_wait){ .sharing = SHARING_IPC, .done = on_started };
	connection_hold(call->connection);
	devices_await(&call->connection->server->devices, adoption->segment->heap->device,
	              &adoption->start);
	return 0;
}
