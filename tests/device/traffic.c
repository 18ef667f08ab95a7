/* Which route a copy takes and what it costs, by the stand-in's counters. */
#include <stdlib.h>

#include "src/copy/execute.h"
#include "tests/device/buffer.h"
#include "tests/standin/standin.h"

struct traffic {
	uint64_t n_uploads, n_downloads, n_launches;
};

static struct buffer dst, src;

static void start(enum place to, enum place from, uint64_t n_bytes)
{
	fixture_probe();
	dst = buffer_new(to, n_bytes);
	src = buffer_new(from, n_bytes);
}

static void finish(void)
{
	buffer_free(&dst);
	buffer_free(&src);
}

static struct traffic traffic_since(struct traffic before)
{
	return (struct traffic){
		standin_count("cuMemcpyHtoDAsync") - before.n_uploads,
		standin_count("cuMemcpyDtoHAsync") - before.n_downloads,
		standin_count("cuLaunchKernel") - before.n_launches,
	};
}

static void expect_traffic(struct plan plan, struct traffic expected)
{
	struct traffic found = traffic_since((struct traffic){ 0 });

	ck_assert_done(execute_on_shared_streams(&plan, &error), error);
	found = traffic_since(found);
	ck_assert_uint_eq(found.n_uploads, expected.n_uploads);
	ck_assert_uint_eq(found.n_downloads, expected.n_downloads);
	ck_assert_uint_eq(found.n_launches, expected.n_launches);
}

static struct plan plan_rows(enum dtype to, enum dtype from)
{
	return buffer_plan(&dst, &(struct layout){ to, 1, 0, { 1024 }, { 1 }, 0 }, &src,
	                   &(struct layout){ from, 1, 0, { 1024 }, { 1 }, 0 });
}

TEST(a_thousand_small_writes_take_few_launches_and_no_transfer)
{
	static struct small_write writes[1000];
	static const char bytes[64] = { 1 };
	struct traffic traffic;

	start(PLACE_FIRST_VMM, PLACE_PAGEABLE, 256 * ARRAY_SIZE(writes));
	for (size_t i = 0; i < ARRAY_SIZE(writes); i++)
		writes[i] = (struct small_write){ dst.memory.address + 256 * i, bytes,
			                          sizeof(bytes) };
	ck_assert_done(ops->write_small(dst.stream, writes, ARRAY_SIZE(writes), &error), error);

	traffic = traffic_since((struct traffic){ 0 });
	ck_assert_uint_le(traffic.n_launches, 24);
	ck_assert_uint_eq(traffic.n_uploads, 0);
	finish();
}

TEST(a_thousand_moves_take_one_launch_at_any_alignment)
{
	static uint8_t expected[1000][2048], values[1000][2048], found[1000][2048];
	static struct move moves[ARRAY_SIZE(expected)];
	struct random random = { 3 };
	struct memory to, source;
	uint64_t n_launches;

	fixture_start();
	to = fixture_allocate(sizeof(values), SHARING_AUTO);
	source = fixture_allocate(sizeof(values), SHARING_AUTO);
	random_fill(&random, values, sizeof(values));
	fixture_write(source.address, values, sizeof(values));
	fixture_write(to.address, expected, sizeof(expected));
	for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
		size_t at = i % 17, from = i % 5 * 4, n_bytes = 1 + 2 * i;

		moves[i] = (struct move){ to.address + i * sizeof(values[0]) + at,
			                  source.address + i * sizeof(values[0]) + from, n_bytes };
		memcpy(&expected[i][at], &values[i][from], n_bytes);
	}
	n_launches = standin_count("cuLaunchKernel");
	ck_assert_done(ops->move(stream, moves, ARRAY_SIZE(moves), &error), error);
	ck_assert_done(ops->synchronise(stream, &error), error);

	ck_assert_uint_eq(standin_count("cuLaunchKernel") - n_launches, 1);
	fixture_read(found, to.address, sizeof(found));
	ck_assert(memcmp(found, expected, sizeof(found)) == 0);
	ops->release(&to);
	ops->release(&source);
}

TEST(dense_pinned_memory_takes_one_transfer_on_any_gpu)
{
	start(PLACE_SECOND_VMM, PLACE_PINNED, 3 * STAGING_BYTES);
	expect_traffic(buffer_plan_bytes(&dst, &src, 3 * STAGING_BYTES),
	               (struct traffic){ 1, 0, 0 });
	expect_traffic(buffer_plan_bytes(&src, &dst, 3 * STAGING_BYTES),
	               (struct traffic){ 0, 1, 0 });
	expect_traffic(plan_rows(DTYPE_FLOAT16, DTYPE_FLOAT32), (struct traffic){ 1, 0, 1 });
	finish();
}

TEST(memory_that_is_only_partly_pinned_is_staged)
{
	start(PLACE_FIRST_VMM, PLACE_PAGEABLE, 2 * STAGING_BYTES);
	ck_assert_done(ops->pin(gpu, src.memory.address, STAGING_BYTES + 4 * KIB, true, &error),
	               error);
	expect_traffic(buffer_plan_bytes(&dst, &src, STAGING_BYTES + 4 * KIB),
	               (struct traffic){ 1, 0, 0 });
	expect_traffic(buffer_plan_bytes(&dst, &src, 2 * STAGING_BYTES),
	               (struct traffic){ 2, 0, 0 });

	ops->unpin(gpu, src.memory.address);
	expect_traffic(buffer_plan_bytes(&dst, &src, STAGING_BYTES + 4 * KIB),
	               (struct traffic){ 2, 0, 0 });
	finish();
}

TEST(staging_carries_the_narrower_dtype)
{
	start(PLACE_FIRST_VMM, PLACE_PAGEABLE, 1);
	expect_traffic(plan_rows(DTYPE_FLOAT16, DTYPE_FLOAT32), (struct traffic){ 1, 0, 0 });
	expect_traffic(plan_rows(DTYPE_FLOAT32, DTYPE_FLOAT16), (struct traffic){ 1, 0, 1 });
	finish();
}

TEST_LOOP(a_peer_is_opened_once_and_written_without_the_host, 2)
{
	const char *call = _i ? "cuCtxEnablePeerAccess" : "cuMemSetAccess";
	uint64_t n_before;

	start(_i ? PLACE_SECOND_IPC : PLACE_SECOND_VMM, PLACE_FIRST_IPC, 1);
	n_before = standin_count(call);
	expect_traffic(plan_rows(DTYPE_FLOAT16, DTYPE_FLOAT32), (struct traffic){ 0, 0, 1 });
	expect_traffic(plan_rows(DTYPE_FLOAT32, DTYPE_FLOAT32), (struct traffic){ 0, 0, 0 });
	ck_assert_uint_eq(standin_count(call), n_before + 1);
	finish();
}

TEST_LOOP(a_peer_that_is_refused_is_reached_through_the_host, 2)
{
	setenv("STANDIN_FAIL", _i ? "cuCtxEnablePeerAccess:*" : "cuMemSetAccess:2", 1);
	start(_i ? PLACE_SECOND_IPC : PLACE_SECOND_VMM, PLACE_FIRST_IPC, 1);
	expect_traffic(plan_rows(DTYPE_FLOAT16, DTYPE_FLOAT32), (struct traffic){ 1, 1, 1 });
	finish();
}

TEST(a_read_only_import_is_not_opened_for_a_peer_to_write)
{
	struct buffer view = { 0 };
	struct plan plan;

	start(PLACE_SECOND_VMM, PLACE_FIRST_IPC, 1);
	ck_assert_done(ops->import(gpus[1], &dst.memory.shared, false, &view.memory, &error),
	               error);
	plan = buffer_plan_bytes(&view, &src, 64);
	ck_assert_int_lt(execute_on_shared_streams(&plan, &error), 0);
	ops->release(&view.memory);
	finish();
}

/* Each GPU has a stream of its own besides the shared one, as in the daemon. */
TEST(staging_keeps_its_bound)
{
	int64_t n_bytes = 72 * MIB;
	struct plan there, back;

	setenv("STANDIN_PEER", "0", 1);
	start(PLACE_SECOND_VMM, PLACE_FIRST_VMM, (uint64_t)n_bytes);
	there = buffer_plan_bytes(&dst, &src, n_bytes);
	back = buffer_plan_bytes(&src, &dst, n_bytes);
	ck_assert_done(execute(&there, src.stream, &error), error);
	ck_assert_done(execute(&back, dst.stream, &error), error);

	ck_assert_uint_le(standin_count("pinned_bytes_peak") / n_gpus +
	                          standin_count("device_bytes_peak") - (uint64_t)n_bytes,
	                  64 * MIB);
	finish();
}

TEST(a_full_destination_gpu_refuses_a_copy_before_it_starts)
{
	struct plan plan;

	setenv("STANDIN_PEER", "0", 1);
	setenv("STANDIN_MEMORY_MIB", "24", 1);
	start(PLACE_SECOND_VMM, PLACE_FIRST_VMM, 1);
	plan = buffer_plan_bytes(&dst, &src, 64);
	ck_assert_int_lt(execute(&plan, src.stream, &error), 0);
	ck_assert_int_eq(error.code, ERROR_OUT_OF_MEMORY);
	ck_assert_int_lt(execute_on_shared_streams(&plan, &error), 0);
	ck_assert_uint_eq(standin_count("cuMemcpyDtoHAsync"), 0);
	finish();
}

/* Work left queued would run at the quiesce, on memory that is gone. */
TEST_LOOP(a_failed_copy_between_gpus_leaves_nothing_running, 2)
{
	struct plan plan;

	setenv("STANDIN_PEER", "0", 1);
	setenv("STANDIN_FAIL", _i ? "cuMemcpyHtoDAsync:2" : "cuMemcpyDtoHAsync:2", 1);
	start(PLACE_SECOND_VMM, PLACE_FIRST_VMM, 2 * STAGING_BYTES);
	plan = buffer_plan_bytes(&dst, &src, 2 * STAGING_BYTES);
	ck_assert_int_lt(execute_on_shared_streams(&plan, &error), 0);
	ck_assert_contains(error.message, "Async failed");
	finish();
	ck_assert_done(ops->quiesce(gpus[0], &error), error);
	ck_assert_done(ops->quiesce(gpus[1], &error), error);
}
