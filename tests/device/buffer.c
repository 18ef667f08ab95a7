#include "tests/device/buffer.h"

#include "src/copy/execute.h"

void place_need(enum place place)
{
	if (place >= PLACE_SECOND_VMM && n_gpus < 2)
		runner_skip("there is no second GPU");
}

struct buffer buffer_new(enum place place, uint64_t n_bytes)
{
	struct device *device = place < PLACE_FIRST_VMM ? host : gpus[place >= PLACE_SECOND_VMM];
	enum sharing sharing = device == host ? SHARING_MEMFD : sharings[place % 2];
	struct buffer buffer = { .place = place };
	struct memory *memory = &buffer.memory;

	n_bytes = align_up(n_bytes, device->granularity);
	ck_assert_done(device->ops->stream_new(device, &buffer.stream, &error), error);
	ck_assert_done(device->ops->allocate(device, n_bytes, sharing, memory, &error), error);
	ck_assert_done(device->ops->commit(buffer.stream, memory->address, n_bytes, &error), error);
	ck_assert_done(device->ops->synchronise(buffer.stream, &error), error);
	if (place == PLACE_PINNED)
		ck_assert_done(ops->pin(gpu, memory->address, n_bytes, true, &error), error);
	return buffer;
}

void buffer_free(struct buffer *buffer)
{
	const struct device_ops *own = buffer->memory.device->ops;

	if (buffer->place == PLACE_PINNED)
		ops->unpin(gpu, buffer->memory.address);
	own->stream_free(buffer->stream);
	own->release(&buffer->memory);
}

struct plan buffer_plan(const struct buffer *dst, const struct layout *dst_layout,
                        const struct buffer *src, const struct layout *src_layout)
{
	struct operand to = { dst->memory.device, dst->memory.address, dst_layout };
	struct operand from = { src->memory.device, src->memory.address, src_layout };
	struct plan plan;

	ck_assert_done(plan_copy(&to, &from, &plan, &error), error);
	return plan;
}

struct plan buffer_plan_bytes(const struct buffer *dst, const struct buffer *src, int64_t n_bytes)
{
	struct layout bytes = { DTYPE_UINT8, 1, 0, { n_bytes }, { 1 }, 0 };

	return buffer_plan(dst, &bytes, src, &bytes);
}

void buffer_write(const struct buffer *buffer, const void *bytes, size_t n_bytes)
{
	struct buffer private = { .memory = { .device = host, .address = (uintptr_t)bytes } };
	struct plan plan = buffer_plan_bytes(buffer, &private, (int64_t)n_bytes);

	ck_assert_done(execute(&plan, buffer->stream, &error), error);
}

void buffer_read(const struct buffer *buffer, void *bytes, size_t n_bytes)
{
	struct buffer private = { .memory = { .device = host, .address = (uintptr_t)bytes } };
	struct plan plan = buffer_plan_bytes(&private, buffer, (int64_t)n_bytes);

	ck_assert_done(execute(&plan, buffer->stream, &error), error);
}
