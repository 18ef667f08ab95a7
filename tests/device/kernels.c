/* Which kernels a plan gets, and that they stay inside their tensors to the byte. */
#include <stdlib.h>

#include "src/device/cuda/launch.h"
#include "tests/device/fixture.h"
#include "tests/standin/standin.h"

static struct launch launches[LAUNCH_MAX_COUNT];

static size_t choose(struct layout dst, struct layout src)
{
	struct plan plan;

	ck_assert_done(plan_copy(&(struct operand){ NULL, GIB, &dst },
	                         &(struct operand){ NULL, 2 * GIB, &src }, &plan, &error),
	               error);
	return launch_choose(&plan, launches);
}

static size_t choose_transpose(int64_t n_rows, int64_t n_columns)
{
	return choose(
		(struct layout){ DTYPE_FLOAT32, 2, 0, { n_rows, n_columns }, { n_columns, 1 }, 0 },
		(struct layout){ DTYPE_FLOAT32, 2, 0, { n_rows, n_columns }, { 1, n_rows }, 0 });
}

TEST(transposes_get_tiles_unless_they_are_thin)
{
	choose_transpose(1000, 2000);
	ck_assert_uint_eq(launches[0].kernel, KERNEL_INDEX_tiled_vector_UINT32_UINT32);
	choose_transpose(1001, 2000);
	ck_assert_uint_eq(launches[0].kernel, KERNEL_INDEX_tiled_UINT32_UINT32);
	choose_transpose(2, 9000000);
	ck_assert_uint_eq(launches[0].kernel, KERNEL_INDEX_strided_UINT32_UINT32);
	ck_assert_uint_eq(launches[0].arguments.dimensions[0].size, 2);
}

TEST(aligned_rows_move_16_bytes_at_a_time)
{
	ck_assert_uint_eq(choose((struct layout){ DTYPE_INT8, 2, 0, { 9, 64 }, { 64, 1 }, 0 },
	                         (struct layout){ DTYPE_INT8, 2, 0, { 9, 64 }, { 80, 1 }, 0 }),
	                  1);
	ck_assert_uint_eq(launches[0].kernel, KERNEL_INDEX_strided_COMPLEX128_COMPLEX128);

	ck_assert_uint_eq(choose((struct layout){ DTYPE_BFLOAT16, 1, 1, { 1000 }, { 1 }, 0 },
	                         (struct layout){ DTYPE_FLOAT32, 1, 1, { 1000 }, { 1 }, 0 }),
	                  3);
	ck_assert_uint_eq(launches[0].kernel, KERNEL_INDEX_strided_vector_BFLOAT16_FLOAT32);
	ck_assert_uint_eq(launches[0].arguments.n_packets, 249);
}

/* A heap buffer with nothing around the tensor, which kernels may use once it is registered. */
struct buffer {
	char *bytes;
	size_t n_bytes;
};

static struct buffer buffer_new(struct layout *layout, struct random *random)
{
	struct span span = layout_span(layout);
	struct buffer buffer = { .n_bytes = (size_t)(span.end - span.begin) };

	layout->offset -= span.begin / dtype_size(layout->dtype);
	buffer.bytes = malloc(buffer.n_bytes);
	random_fill(random, buffer.bytes, buffer.n_bytes);
	ck_assert_int_eq(cuMemHostRegister(buffer.bytes, buffer.n_bytes, 0), CUDA_SUCCESS);
	return buffer;
}

static void buffer_free(struct buffer buffer)
{
	ck_assert_int_eq(cuMemHostUnregister(buffer.bytes), CUDA_SUCCESS);
	free(buffer.bytes);
}

static void check_on_the_heap(struct sample *sample, struct random *random)
{
	struct buffer dst = buffer_new(&sample->dst, random);
	struct buffer src = buffer_new(&sample->src, random);
	char *expected = memcpy(malloc(dst.n_bytes), dst.bytes, dst.n_bytes);

	reference_copy(expected, &sample->dst, src.bytes, &sample->src);
	ck_assert_done(fixture_copy((struct operand){ gpu, (uintptr_t)dst.bytes, &sample->dst },
	                            (struct operand){ gpu, (uintptr_t)src.bytes, &sample->src }),
	               error);
	ck_assert_msg(memcmp(dst.bytes, expected, dst.n_bytes) == 0, "%s from %s",
	              layout_text(&sample->dst).chars, layout_text(&sample->src).chars);
	free(expected);
	buffer_free(dst);
	buffer_free(src);
}

TEST(kernels_stay_inside_buffers_of_the_exact_size)
{
	struct random random = { 7 };
	CUcontext context;

	fixture_start();
	ck_assert_int_eq(cuDevicePrimaryCtxRetain(&context, 0), CUDA_SUCCESS);
	ck_assert_int_eq(cuCtxSetCurrent(context), CUDA_SUCCESS);
	for (int round = 0; round < 1500; round++) {
		struct sample sample;

		sample_draw(&sample, &random, 8000, true);
		if (layout_count(&sample.dst) > 0)
			check_on_the_heap(&sample, &random);
	}
}

TEST(a_plan_too_large_for_one_launch_is_cut)
{
	int64_t n_elements = LAUNCH_MAX_BYTES / 16 + 1;
	struct layout all = { DTYPE_COMPLEX128, 1, 1, { n_elements }, { 1 }, 0 };
	struct layout one = { .dtype = DTYPE_COMPLEX128 };
	struct memory memory;
	uint8_t sevens[16];

	fixture_start();
	memory = fixture_allocate(LAUNCH_MAX_BYTES + 48, SHARING_AUTO);
	ck_assert_done(ops->commit(stream, memory.address, memory.shared.n_bytes, &error), error);
	fixture_write(memory.address, memset(sevens, 7, sizeof(sevens)), sizeof(sevens));
	ck_assert_done(fixture_copy((struct operand){ gpu, memory.address, &all },
	                            (struct operand){ gpu, memory.address, &one }),
	               error);

	ck_assert_uint_eq(standin_count("cuLaunchKernel"), 2);
	ck_assert(fixture_holds(memory.address + LAUNCH_MAX_BYTES / 2 - MIB, 7, 2 * MIB));
	ck_assert(fixture_holds(memory.address + LAUNCH_MAX_BYTES, 7, 32));
	ck_assert(fixture_holds(memory.address + LAUNCH_MAX_BYTES + 32, 0, 16));
	ops->release(&memory);
}
