#include <stdlib.h>

#include "src/device/host/host.h"
#include "src/plan/chunks.h"
#include "tests/support/reference.h"
#include "tests/support/runner.h"

static struct plan plan;
static struct error error;

static int plan_at(uintptr_t dst_base, struct layout dst, uintptr_t src_base, struct layout src)
{
	return plan_copy(&(struct operand){ NULL, dst_base, &dst },
	                 &(struct operand){ NULL, src_base, &src }, &plan, &error);
}

static int plan_apart(struct layout dst, struct layout src)
{
	return plan_at(GIB, dst, 2 * GIB, src);
}

static struct layout matrix(int64_t n_rows, int64_t n_columns, int64_t row_stride, int64_t stride)
{
	return (struct layout){ DTYPE_FLOAT32,          2, 0, { n_rows, n_columns },
		                { row_stride, stride }, 0 };
}

TEST(equal_dense_layouts_merge_into_one_run_in_any_order)
{
	struct layout permuted = { DTYPE_INT8, 4, 0, { 2, 1, 3, 4 }, { 1, 99, 8, 2 }, 0 };

	ck_assert_done(plan_apart(permuted, permuted), error);
	ck_assert_int_eq(plan_kind(&plan), PLAN_DENSE);
	ck_assert_int_eq(plan.shape[0], 24);
}

TEST(equal_strides_with_gaps_are_not_dense)
{
	ck_assert_done(plan_apart(matrix(2, 2, 4, 1), matrix(2, 2, 4, 1)), error);
	ck_assert_int_eq(plan_kind(&plan), PLAN_ROWS);
	ck_assert_uint_eq(plan.rank, 2);
}

TEST(channels_last_is_a_batch_of_transposes)
{
	struct layout nhwc = { DTYPE_FLOAT32, 4, 0, { 2, 3, 4, 5 }, { 60, 1, 15, 3 }, 0 };
	struct layout nchw = { DTYPE_FLOAT32, 4, 0, { 2, 3, 4, 5 }, { 60, 20, 5, 1 }, 0 };

	ck_assert_done(plan_apart(nhwc, nchw), error);
	ck_assert_int_eq(plan_kind(&plan), PLAN_TRANSPOSE);
	ck_assert_uint_eq(plan.rank, 3);
	ck_assert_int_eq(plan.shape[plan_source_inner(&plan)], 20);
}

TEST(only_the_source_broadcasts)
{
	ck_assert_done(plan_apart(matrix(4, 3, 3, 1), matrix(1, 3, 3, 1)), error);
	ck_assert_int_eq(plan.src.strides[1], 0);
	ck_assert_int_lt(plan_apart(matrix(1, 3, 3, 1), matrix(4, 3, 3, 1)), 0);
	ck_assert_contains(error.message, "[4,3] does not broadcast to [1,3]");
}

TEST(a_copy_onto_the_same_elements_is_nothing)
{
	ck_assert_done(plan_at(GIB, matrix(2, 2, 4, 1), GIB, matrix(2, 2, 4, 1)), error);
	ck_assert_int_eq(plan.n_elements, 0);
}

TEST(overlap_is_told_apart_from_touching)
{
	ck_assert_int_eq(plan_at(GIB, matrix(2, 2, 2, 1), GIB + 16, matrix(2, 2, 2, 1)), 0);
	ck_assert_int_eq(plan_at(GIB, matrix(2, 2, 2, 1), GIB + 12, matrix(2, 2, 2, 1)),
	                 PLAN_SIDES_OVERLAP);
	ck_assert_int_eq(plan_at(GIB, matrix(2, 2, 2, 1), GIB, matrix(2, 2, 1, 2)),
	                 PLAN_SIDES_OVERLAP);
}

TEST(chunks_of_a_transpose_are_square)
{
	struct chunks chunks;

	ck_assert_done(plan_apart(matrix(4096, 4096, 4096, 1), matrix(4096, 4096, 1, 4096)), error);
	chunks_init(&chunks, &plan, 4 * MIB);
	ck_assert_int_eq(chunks.count, 16);
	ck_assert_int_eq(chunks.shape[0], 1024);
}

/* Runs each chunk through a buffer of just the size that chunks_init() promises. */
static void copy_in_buffered_chunks(int64_t chunk_bytes, bool like_source)
{
	struct plan_side buffer = { .device = plan.dst.device,
		                    .address = (uintptr_t)malloc(chunk_bytes),
		                    .dtype = plan_transfer_dtype(&plan) };
	struct chunks chunks;

	chunks_init(&chunks, &plan, chunk_bytes);
	for (int64_t i = 0; i < chunks.count; i++) {
		struct plan chunk;
		struct plan fill;
		struct plan drain;

		chunks_get(&chunks, i, &chunk);
		plan_through(&chunk, &buffer, like_source ? &chunk.src : &chunk.dst, &fill, &drain);
		host_copy(&fill);
		host_copy(&drain);
	}
	free((void *)buffer.address);
}

TEST(random_plans_cut_and_buffered_equal_the_reference)
{
	struct random random = { 1 };
	struct device *host;

	ck_assert_done(host_device_new(1, &host, &error), error);
	for (int round = 0; round < 2000; round++) {
		struct sample sample;

		sample_draw(&sample, &random, 2000, true);
		char *src = malloc(sample.src_bytes);
		char *dst = calloc(1, sample.dst_bytes);
		char *expected = calloc(1, sample.dst_bytes);

		random_fill(&random, src, sample.src_bytes);
		reference_copy(expected, &sample.dst, src, &sample.src);
		ck_assert_done(plan_copy(&(struct operand){ host, (uintptr_t)dst, &sample.dst },
		                         &(struct operand){ host, (uintptr_t)src, &sample.src },
		                         &plan, &error),
		               error);
		copy_in_buffered_chunks(random_between(&random, 16, 4000), round % 2);
		ck_assert_msg(memcmp(dst, expected, sample.dst_bytes) == 0, "round %d: %s from %s",
		              round, layout_text(&sample.dst).chars,
		              layout_text(&sample.src).chars);
		free(src);
		free(dst);
		free(expected);
	}
	host->ops->free(host);
}
