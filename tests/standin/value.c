/* A stream's writes of, and waits for, a 64-bit value in memory that processes may share. */
#include <stdatomic.h>

#include "tests/standin/range.h"
#include "tests/standin/stream.h"

struct value_work {
	struct work work;
	uint64_t value;
	unsigned flags;
};

static _Atomic uint64_t *reach_word(const struct work *work, bool writing)
{
	return (void *)range_reach_bytes(work->context, work->addresses[0], 8, writing);
}

static void write_value(struct work *work)
{
	_Atomic uint64_t *word = reach_word(work, true);

	if (word)
		*word = CONTAINER_OF(work, struct value_work, work)->value;
}

static bool has_value(struct work *work)
{
	const struct value_work *wait = CONTAINER_OF(work, struct value_work, work);
	_Atomic uint64_t *word = reach_word(work, false);

	if (!word)
		return true;
	if (wait->flags == CU_STREAM_WAIT_VALUE_EQ)
		return *word == wait->value;
	return (int64_t)(*word - wait->value) >= 0;
}

static CUresult queue_value(CUstream stream, struct value_work model)
{
	uint64_t address = model.work.addresses[0];
	struct range *range = range_accessible(context_current(), address, 8, model.work.run);
	struct value_work *queued;

	if (!range || range->object.kind == OBJECT_MANAGED || address % 8 != 0)
		return CUDA_ERROR_INVALID_VALUE;

	queued = standin_allocate(sizeof(*queued));
	*queued = model;
	queued->work.n_bytes = sizeof(*queued);
	return stream_queue(stream, &queued->work);
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr addr, cuuint64_t value, unsigned flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct work work = { .run = write_value, .addresses = { addr } };

	if (flags != CU_STREAM_WRITE_VALUE_DEFAULT)
		return CUDA_ERROR_NOT_SUPPORTED;
	return queue_value(stream, (struct value_work){ work, value, flags });
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr addr, cuuint64_t value, unsigned flags)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	struct work work = { .is_ready = has_value, .addresses = { addr } };

	if (flags != CU_STREAM_WAIT_VALUE_GEQ && flags != CU_STREAM_WAIT_VALUE_EQ)
		return CUDA_ERROR_NOT_SUPPORTED;
	return queue_value(stream, (struct value_work){ work, value, flags });
}
