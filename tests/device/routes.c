/* Copies between every two places, against the reference. */
#include <pthread.h>
#include <stdlib.h>

#include "src/copy/execute.h"
#include "tests/device/buffer.h"

#define CHAIN_BYTES 4096

static struct random generator = { 1 };
static struct buffer dst, src;

static void start(enum place to, enum place from, uint64_t n_bytes)
{
	fixture_probe();
	place_need(to);
	place_need(from);
	dst = buffer_new(to, n_bytes);
	src = buffer_new(from, n_bytes);
}

static void finish(void)
{
	buffer_free(&dst);
	buffer_free(&src);
}

static int run(const struct plan *plan, bool shared)
{
	struct device *device = execute_choose_device(plan);

	if (shared)
		return execute_on_shared_streams(plan, &error);
	if (!stream)
		ck_assert_done(device->ops->stream_new(device, &stream, &error), error);
	return execute(plan, stream, &error);
}

/* Compares the destination's whole buffer, so that a stray write shows too. */
static void check_sample(const struct sample *sample, bool shared)
{
	struct plan plan = buffer_plan(&dst, &sample->dst, &src, &sample->src);
	char *values = malloc(sample->src_bytes);
	char *expected = malloc(sample->dst_bytes);
	char *found = malloc(sample->dst_bytes);

	random_fill(&generator, values, sample->src_bytes);
	random_fill(&generator, expected, sample->dst_bytes);
	buffer_write(&src, values, sample->src_bytes);
	buffer_write(&dst, expected, sample->dst_bytes);
	reference_copy(expected, &sample->dst, values, &sample->src);

	ck_assert_done(run(&plan, shared), error);
	buffer_read(&dst, found, sample->dst_bytes);
	ck_assert_msg(memcmp(found, expected, sample->dst_bytes) == 0, "%s from %s",
	              layout_text(&sample->dst).chars, layout_text(&sample->src).chars);
	free(values);
	free(expected);
	free(found);
}

static void check_layouts(struct layout to, struct layout from, bool shared)
{
	check_sample(&(struct sample){ to, from, (size_t)layout_span(&to).end + 64,
	                               (size_t)layout_span(&from).end },
	             shared);
}

/* Closes the gaps and keeps the order of the dimensions, as direct transfers need. */
static void make_dense(struct layout *layout)
{
	struct layout before = *layout;

	layout->offset = 0;
	for (unsigned i = 0; i < layout->rank; i++) {
		layout->strides[i] = before.strides[i] != 0;
		for (unsigned j = 0; j < layout->rank; j++) {
			int64_t mine = llabs(before.strides[i]);
			int64_t other = llabs(before.strides[j]);

			if (other != 0 && (other < mine || (other == mine && j < i)))
				layout->strides[i] *= layout->shape[j];
		}
	}
}

TEST_LOOP(random_copies_between_any_two_places_equal_the_reference, N_PLACES *N_PLACES)
{
	start(_i / N_PLACES, _i % N_PLACES, 2 * MIB);

	generator.state += (uint64_t)_i;
	for (int round = 0; round < 100; round++) {
		struct sample sample;

		do
			sample_draw(&sample, &generator, 1000, true);
		while (MAX(sample.dst_bytes, sample.src_bytes) > 2 * MIB);
		if (round & 1)
			make_dense(&sample.dst);
		if (round & 2)
			make_dense(&sample.src);
		check_sample(&sample, round & 4);
	}
	finish();
}

static const enum place crossings[][2] = {
	{ PLACE_FIRST_VMM, PLACE_PINNED },
	{ PLACE_PINNED, PLACE_FIRST_VMM },
	{ PLACE_SECOND_VMM, PLACE_FIRST_IPC },
};

/* More chunks than slots, both straight to the tensor and through kernels. */
TEST_LOOP(copies_larger_than_staging_are_right, ARRAY_SIZE(crossings))
{
	int64_t n = 1100;
	struct layout dense = { DTYPE_COMPLEX128, 2, 0, { n, n }, { n, 1 }, 0 };
	struct layout padded = { DTYPE_COMPLEX128, 2, 0, { n, n }, { 1, n + 1 }, 0 };

	ck_assert_int_gt(n * n * 16, STAGING_COUNT * STAGING_BYTES);
	start(crossings[_i][0], crossings[_i][1], 20 * MIB);
	check_layouts(dense, dense, true);
	if (dst.place == PLACE_PINNED)
		check_layouts(dense, padded, false);
	else
		check_layouts(padded, dense, false);
	finish();
}

static void queue_bytes(const struct buffer *to, const struct buffer *from)
{
	struct plan plan = buffer_plan_bytes(to, from, CHAIN_BYTES);

	ck_assert_done(execute_queue(&plan, stream, &error), error);
}

/* Every other byte, which no transfer can take directly. */
static void queue_sparse(const struct buffer *to, const struct buffer *from)
{
	struct layout sparse = { DTYPE_UINT8, 1, 0, { CHAIN_BYTES / 2 }, { 2 }, 0 };
	struct plan plan = buffer_plan(to, &sparse, from, &sparse);

	ck_assert_done(execute_queue(&plan, stream, &error), error);
}

static void fill(const struct buffer *buffer, char value)
{
	char bytes[CHAIN_BYTES];

	buffer_write(buffer, memset(bytes, value, sizeof(bytes)), sizeof(bytes));
}

static char first_byte(const struct buffer *buffer)
{
	char byte = 0;

	buffer_read(buffer, &byte, 1);
	return byte;
}

TEST(a_plan_reads_the_host_memory_that_the_last_one_downloaded_to)
{
	struct buffer pinned;

	start(PLACE_FIRST_VMM, PLACE_FIRST_IPC, CHAIN_BYTES);
	pinned = buffer_new(PLACE_PINNED, CHAIN_BYTES);
	ck_assert_done(ops->stream_new(gpu, &stream, &error), error);
	fill(&src, 7);

	queue_bytes(&pinned, &src);
	queue_sparse(&dst, &pinned);
	ck_assert_done(execute_wait(stream, 0, &error), error);
	ck_assert_int_eq(first_byte(&dst), 7);
	buffer_free(&pinned);
	finish();
}

TEST(a_plan_does_not_overwrite_host_memory_that_the_last_one_still_uploads)
{
	struct buffer pinned;

	start(PLACE_FIRST_VMM, PLACE_FIRST_IPC, CHAIN_BYTES);
	pinned = buffer_new(PLACE_PINNED, CHAIN_BYTES);
	ck_assert_done(ops->stream_new(gpu, &stream, &error), error);
	fill(&pinned, 7);
	fill(&src, 9);

	queue_bytes(&dst, &pinned);
	queue_sparse(&pinned, &src);
	ck_assert_done(execute_wait(stream, 0, &error), error);
	ck_assert_int_eq(first_byte(&dst), 7);
	ck_assert_int_eq(first_byte(&pinned), 9);
	buffer_free(&pinned);
	finish();
}

/* The download is still in its slot when the next plan is queued. */
TEST_LOOP(a_plan_reads_the_host_memory_that_the_last_one_staged_to, 2)
{
	struct buffer between;

	start(PLACE_FIRST_VMM, PLACE_FIRST_IPC, CHAIN_BYTES);
	between = buffer_new(_i ? PLACE_PINNED : PLACE_PAGEABLE, CHAIN_BYTES);
	ck_assert_done(ops->stream_new(gpu, &stream, &error), error);
	fill(&between, 1);
	fill(&src, 7);

	queue_sparse(&between, &src);
	queue_bytes(&dst, &between);
	ck_assert_done(execute_wait(stream, 0, &error), error);
	ck_assert_int_eq(first_byte(&dst), 7);
	buffer_free(&between);
	finish();
}

TEST(a_copy_to_another_gpu_follows_the_plans_before_it)
{
	struct buffer pinned;

	start(PLACE_SECOND_VMM, PLACE_FIRST_IPC, CHAIN_BYTES);
	pinned = buffer_new(PLACE_PINNED, CHAIN_BYTES);
	ck_assert_done(ops->stream_new(gpu, &stream, &error), error);
	fill(&pinned, 7);

	queue_bytes(&src, &pinned);
	queue_bytes(&dst, &src);
	ck_assert_done(ops->zero(stream, src.memory.address, CHAIN_BYTES, &error), error);
	ck_assert_done(execute_wait(stream, 0, &error), error);
	ck_assert_int_eq(first_byte(&dst), 7);
	buffer_free(&pinned);
	finish();
}

struct lane {
	struct buffer dst, src;
	struct plan plan;
	bool shared;
	struct error error;
	pthread_t thread;
};

static void *repeat_copy(void *argument)
{
	struct lane *lane = argument;
	int r = 0;

	for (int i = 0; r == 0 && i < 2000; i++)
		r = lane->shared ? execute_on_shared_streams(&lane->plan, &lane->error)
		                 : execute(&lane->plan, lane->src.stream, &lane->error);
	return NULL;
}

TEST(copies_in_opposite_directions_do_not_lock_each_other)
{
	struct lane lanes[4] = { 0 };

	fixture_probe();
	place_need(PLACE_SECOND_VMM);

	for (int i = 0; i < 4; i++) {
		struct lane *lane = &lanes[i];

		lane->dst = buffer_new(i % 2 ? PLACE_FIRST_VMM : PLACE_SECOND_VMM, CHAIN_BYTES);
		lane->src = buffer_new(i % 2 ? PLACE_SECOND_IPC : PLACE_FIRST_IPC, CHAIN_BYTES);
		lane->plan = buffer_plan_bytes(&lane->dst, &lane->src, CHAIN_BYTES);
		lane->shared = i < 2;
		fill(&lane->src, (char)(i + 1));
	}
	for (int i = 0; i < 4; i++)
		ck_assert_int_eq(pthread_create(&lanes[i].thread, NULL, repeat_copy, &lanes[i]), 0);
	for (int i = 0; i < 4; i++) {
		pthread_join(lanes[i].thread, NULL);
		ck_assert_msg(lanes[i].error.code == ERROR_NONE, "%s", lanes[i].error.message);
		ck_assert_int_eq(first_byte(&lanes[i].dst), i + 1);
		buffer_free(&lanes[i].dst);
		buffer_free(&lanes[i].src);
	}
}

TEST(small_writes_of_every_size_land_and_touch_nothing_else)
{
	static char values[256 * KIB], expected[sizeof(values)], found[sizeof(values)];
	struct small_write writes[SMALL_WRITE_MAX_BYTES / 4 + 1];
	size_t offset = 0;

	start(PLACE_FIRST_VMM, PLACE_PAGEABLE, sizeof(values));
	random_fill(&generator, values, sizeof(values));
	for (uint32_t i = 0; i < ARRAY_SIZE(writes); i++) {
		writes[i] = (struct small_write){ dst.memory.address + offset, values + offset,
			                          4 * i };
		memcpy(expected + offset, values + offset, writes[i].n_bytes);
		offset += writes[i].n_bytes + 4;
	}

	ck_assert_done(ops->write_small(dst.stream, writes, ARRAY_SIZE(writes), &error), error);
	memset(values, 0, sizeof(values));
	buffer_read(&dst, found, sizeof(found));
	ck_assert_bytes(found, expected, sizeof(found));
	finish();
}
