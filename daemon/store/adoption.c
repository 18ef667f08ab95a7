#include "daemon/store/adoption.h"

#include <inttypes.h>

static void on_returned(struct loan *loan)
{
	struct adoption *adoption = CONTAINER_OF(loan, struct adoption, loan);

	if (!loan->lender_is_gone)
		DL_DELETE(adoption->lender->loans, loan);
	adoption->on_returned(adoption, !loan->lender_is_gone);
}

static int import(struct job *job, struct stream *stream, struct error *error)
{
	struct adoption *adoption = CONTAINER_OF(job, struct adoption, job);

	return stream->device->ops->import(stream->device, &adoption->export, true,
	                                   &adoption->segment->memory, error);
}

static void on_imported(struct job *job, struct error *failure)
{
	struct adoption *adoption = CONTAINER_OF(job, struct adoption, job);
	struct segment *segment = adoption->segment;
	struct session *lender = adoption->lender;
	struct tensor *tensor = NULL;

	/* From here on the segment owns the adoption. */
	segment->loan = &adoption->loan;
	adoption->loan.lender_is_gone = !session_is_open(lender);
	if (session_is_open(lender))
		DL_APPEND(lender->loans, &adoption->loan);

	if (failure) {
		error_prefix(failure, "the daemon cannot open the memory to adopt");
		adoption->done(adoption, NULL, failure);
		segment_free(segment);
	} else {
		tensor_new((struct range){ segment, adoption->offset }, &adoption->layout, &tensor,
		           &job->error);
		adoption->done(adoption, tensor, tensor ? NULL : &job->error);
		tensor_unref(tensor);
	}
	session_release(lender);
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
	uint64_t origin = adoption->offset;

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

int adoption_start(struct adoption *adoption, struct error *error)
{
	struct heap_key key = { adoption->ownership, SHARING_IPC, .borrowed = true };
	struct heap *heap;

	if (check_place(adoption, error) < 0 ||
	    allocator_get_heap(adoption->served->allocator, key, &heap, error) < 0 ||
	    segment_new(heap, adoption->export.n_bytes, &adoption->segment, error) < 0)
		return -1;

	adoption->loan.lender_pid = adoption->lender->peer.pid;
	adoption->loan.on_returned = on_returned;
	adoption->job.step = import;
	adoption->job.finish = on_imported;
	adoption->start = (struct gpu_wait){ .sharing = SHARING_IPC, .done = on_started };
	session_hold(adoption->lender);
	devices_await(adoption->devices, heap->device, &adoption->start);
	return 0;
}
