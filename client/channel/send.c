#include "client/channel/send.h"

#include "client/channel/frame.h"
#include "client/memory/devices.h"
#include "src/copy/execute.h"
#include "src/device/host/host.h"

static bool can_queue(const struct slots *slots, const struct plan *plan)
{
	struct device *source = plan->src.device;

	if (device_is_host(source) || !source->backend->copy_in_stream || !slots_gpu(slots))
		return false;
	if (slots_are_on_host(slots))
		return slots_gpu(slots)->backend == source->backend &&
		       plan_kind(plan) == PLAN_DENSE;
	return source == slots_gpu(slots);
}

static int queue(tcopy_frame *frame, const struct plan *plan, void *stream, struct error *error)
{
	struct device *gpu = plan->src.device;
	int r;

	member_lock(frame->member);
	r = frame_follow(frame, gpu, stream, error);
	member_unlock(frame->member);
	return r < 0 ? -1
	             : gpu->backend->copy_in_stream(gpu, stream ? stream : STREAM_DEFAULT, plan,
	                                            error);
}

int send_array(tcopy_frame *frame, const tcopy_frame_tensor *tensor, const struct end *array,
               void *stream, struct error *error)
{
	const struct slots *slots = frame->member->slots;
	struct layout dst, src;
	struct plan plan;
	int r;

	end_get_layout(array, &src);
	if (layout_init(&dst, src.dtype, src.rank, src.shape, NULL, 0, error) < 0)
		return -1;
	r = plan_copy(&(struct operand){ slots->memory.device, (uintptr_t)tensor->data, &dst },
	              &(struct operand){ array->device, array->address, &src }, &plan, error);
	if (r == PLAN_SIDES_OVERLAP)
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"the array is of a frame that was committed, and has no memory of its "
			"own any more: copy it first");
	if (r < 0 || plan.n_elements == 0)
		return r;

	if (can_queue(slots, &plan))
		return queue(frame, &plan, stream, error);
	if (!device_is_host(array->device) &&
	    devices_wait_for_stream(array->device, stream, error) < 0)
		return -1;
	if (!device_is_host(execute_choose_device(&plan)))
		return execute_on_shared_streams(&plan, error);
	host_copy(&plan);
	return 0;
}
