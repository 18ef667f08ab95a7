/* Memory of the device under test, used as a program would: through its driver, not a client. */
#include "src/device/backend.h"
#include "tests/service/rig.h"

/* The mock's driver is its table of operations. */
static struct device *mock_gpus[MAX_GPUS];
static struct memory mock_memories[16];

static struct device *mock_gpu(void)
{
	const struct backend *mock = backend_find("mock", 4);
	struct error error;
	size_t count;

	ck_assert_ptr_nonnull(mock);
	if (!mock_gpus[0])
		ck_assert_done(mock->probe(mock_gpus, &count, &error), error);
	return mock_gpus[0];
}

static void mock_transfer(bool to_gpu, void *dst, const void *src, size_t n_bytes)
{
	const struct device_ops *ops = mock_gpu()->ops;
	struct stream *stream;
	struct error error;

	ck_assert_done(ops->stream_borrow(mock_gpu(), &stream, &error), error);
	ck_assert_done((to_gpu ? ops->upload : ops->download)(stream, (uintptr_t)dst,
	                                                      (uintptr_t)src, n_bytes, &error),
	               error);
	ops->stream_return(stream);
}

static struct memory *find_mock_memory(uintptr_t address)
{
	size_t i = 0;

	while (mock_memories[i].address != address)
		ck_assert_uint_lt(++i, ARRAY_SIZE(mock_memories));
	return &mock_memories[i];
}

void rig_peek(const void *mapped, void *bytes, size_t n_bytes)
{
	if (rig_has_mock())
		mock_transfer(false, bytes, mapped, n_bytes);
	else if (rig.on_gpu)
		ck_assert_int_eq(
			rig_cuda("cuMemcpyDtoH_v2", (uintptr_t)bytes, (uintptr_t)mapped, n_bytes),
			0);
	else
		memcpy(bytes, mapped, n_bytes);
}

void rig_poke(void *mapped, const void *bytes, size_t n_bytes)
{
	if (rig_has_mock()) {
		mock_transfer(true, mapped, bytes, n_bytes);
	} else if (rig.on_gpu) {
		ck_assert_int_eq(
			rig_cuda("cuMemcpyHtoD_v2", (uintptr_t)mapped, (uintptr_t)bytes, n_bytes),
			0);
		ck_assert_int_eq(rig_cuda("cuCtxSynchronize", 0, 0, 0), 0);
	} else {
		memcpy(mapped, bytes, n_bytes);
	}
}

void *rig_gpu_memory_new(const void *bytes, size_t n_bytes)
{
	void *memory = NULL;

	if (rig_has_mock()) {
		struct memory *made = find_mock_memory(0);
		struct device *gpu = mock_gpu();
		struct error error;

		ck_assert_done(gpu->ops->allocate(gpu, align_up(n_bytes, gpu->granularity),
		                                  SHARING_AUTO, made, &error),
		               error);
		memory = (void *)made->address;
	} else {
		ck_assert_int_eq(rig_cuda("cuMemAlloc_v2", (uintptr_t)&memory, n_bytes, 0), 0);
	}
	rig_poke(memory, bytes, n_bytes);
	return memory;
}

void rig_gpu_memory_free(void *memory)
{
	if (rig_has_mock()) {
		struct memory *made = find_mock_memory((uintptr_t)memory);

		made->device->ops->release(made);
		made->address = 0;
	} else {
		ck_assert_int_eq(rig_cuda("cuMemFree_v2", (uintptr_t)memory, 0, 0), 0);
	}
}
