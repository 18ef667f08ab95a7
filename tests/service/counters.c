/* What copies cost the daemon, by the stand-in driver's counters. */
#include <stdio.h>
#include <stdlib.h>

#include "proto/wire.h"
#include "tests/service/rig.h"
#include "tests/service/tiers/support.h"
#include "tests/support/random.h"

#define COUNTS_FILE "counts"
#define STAGING_LIMIT_BYTES (64 * MIB)
#define N_FILLING (WIRE_INLINE_BYTES / SMALL_WRITE_MAX_BYTES)

struct cost {
	int64_t n_launches, n_transfers;
};

static void start_counting(void)
{
	setenv("STANDIN_COUNTS", COUNTS_FILE, 1);
	rig_restart(NULL);
	unsetenv("STANDIN_COUNTS");
}

/* The sum of the counters whose names start so. */
static int64_t count(const char *prefix)
{
	FILE *file = fopen(COUNTS_FILE, "re");
	int64_t sum = 0;
	char line[256];

	ck_assert_ptr_nonnull(file);
	while (fgets(line, sizeof(line), file))
		if (strncmp(line, prefix, strlen(prefix)) == 0)
			sum += strtoll(line + strcspn(line, " "), NULL, 10);
	fclose(file);
	return sum;
}

static struct cost cost_since(struct cost before)
{
	return (struct cost){ count("cuLaunchKernel") + count("cuMemset") - before.n_launches,
		              count("cuMemcpy") - before.n_transfers };
}

static struct cost cost_so_far(void)
{
	return cost_since((struct cost){ 0 });
}

/* Puts arrays of random bytes on the GPU, and checks them there. */
static struct cost cost_of_put(const int64_t *sizes, size_t n_inputs)
{
	tcopy_put_options options = { .size = sizeof(options), .device = rig.device };
	static tcopy_operand inputs[1000];
	static tcopy_tensor tensors[1000];
	static tcopy_array arrays[1000];
	static char bytes[4 * MIB];
	static char found[MIB];
	struct random random = { 1 };
	struct cost cost = cost_so_far();

	random_fill(&random, bytes, sizeof(bytes));
	for (size_t i = 0, offset = 0; i < n_inputs; offset += sizes[i++]) {
		arrays[i] = rig_array(bytes + offset, TCOPY_UINT8, 1, &sizes[i]);
		inputs[i].array = &arrays[i];
	}
	ck_assert_ok(tcopy_put(rig.client, inputs, n_inputs, &options, tensors));
	cost = cost_since(cost);

	for (size_t i = 0; i < n_inputs; i++) {
		rig_read(rig.client, tensors[i], found);
		ck_assert_bytes(found, arrays[i].data, sizes[i]);
	}
	return cost;
}

static void set_all(int64_t *sizes, size_t n_sizes, int64_t size)
{
	for (size_t i = 0; i < n_sizes; i++)
		sizes[i] = size;
}

TEST_LOOP(a_put_of_a_thousand_inputs_takes_few_launches_and_transfers, rig_has_standin() ? 2 : 0)
{
	int64_t sizes[1000];
	struct cost cost;

	start_counting();
	set_all(sizes, 1000, _i ? 4000 : 64);
	cost = cost_of_put(sizes, 1000);
	ck_assert_int_gt(cost.n_launches + cost.n_transfers, 0);
	ck_assert_int_le(cost.n_launches + cost.n_transfers, 32);
}

STANDIN_TEST(inputs_need_no_transfer_until_they_pass_the_inline_budget)
{
	int64_t sizes[N_FILLING + 1];

	start_counting();
	set_all(sizes, N_FILLING, SMALL_WRITE_MAX_BYTES);
	sizes[N_FILLING] = 4;
	ck_assert_int_eq(cost_of_put(sizes, N_FILLING).n_transfers, 0);
	ck_assert_int_eq(cost_of_put(sizes, N_FILLING + 1).n_transfers, 1);

	set_all(sizes, N_FILLING, SMALL_WRITE_MAX_BYTES - 3);
	ck_assert_int_eq(cost_of_put(sizes, N_FILLING).n_transfers, 0);
	ck_assert_int_eq(cost_of_put(sizes, N_FILLING + 1).n_transfers, 1);
	ck_assert_int_eq(cost_of_put(LIST(SMALL_WRITE_MAX_BYTES + 1), 1).n_transfers, 1);
}

STANDIN_TEST(a_small_input_after_a_large_one_is_still_inline)
{
	struct cost large;
	struct cost both;

	/* All three fit one slab, so only the first pays for zeroing a new one. */
	start_counting();
	cost_of_put(LIST(MIB / 2, 8), 2);
	large = cost_of_put(LIST(MIB / 2), 1);
	both = cost_of_put(LIST(MIB / 2, 8), 2);
	ck_assert_int_eq(both.n_transfers, large.n_transfers);
	ck_assert_int_eq(both.n_launches, large.n_launches + 1);
}

STANDIN_TEST(a_strided_copy_within_a_gpu_is_one_launch_and_no_transfer)
{
	tcopy_tensor source;
	tcopy_tensor copy;
	struct cost cost;

	start_counting();
	source = rig_view(rig.client, rig_count_on(rig.device, 60000), SHAPE(100, 200),
	                  LIST(3, 300), 1);
	copy = rig_create(rig.client, TCOPY_INT64, SHAPE(100, 200));
	cost = cost_so_far();
	ck_assert_ok(tcopy_copy(rig.client, copy, source, NULL));
	ck_assert_ok(tcopy_copy(rig.client, copy, copy, NULL));
	cost = cost_since(cost);
	ck_assert_int_eq(cost.n_launches, 1);
	ck_assert_int_eq(cost.n_transfers, 0);
	rig_check_mapped(rig.client, copy, LIST(1, 301), 16);
}

STANDIN_TEST(a_pinned_tensor_moves_in_one_transfer_each_way)
{
	tcopy_tensor pinned;
	tcopy_tensor there;
	struct cost cost;

	start_counting();
	pinned = rig_create_pinned(TCOPY_UINT8, SHAPE(24 * MIB));
	there = rig_create(rig.client, TCOPY_UINT8, SHAPE(24 * MIB));
	cost = cost_so_far();
	ck_assert_ok(tcopy_copy(rig.client, there, pinned, NULL));
	ck_assert_ok(tcopy_copy(rig.client, pinned, there, NULL));
	cost = cost_since(cost);
	ck_assert_int_eq(cost.n_launches, 0);
	ck_assert_int_eq(cost.n_transfers, 2);
}

/* Through a host tensor, a host array, and a GPU with no peer access. */
TEST_LOOP(staging_keeps_its_bound_on_a_much_larger_copy, rig_has_standin() ? 3 : 0)
{
	const int64_t n_bytes = 4 * STAGING_LIMIT_BYTES;
	const int64_t n_gpus = _i == 2 ? 2 : 1;
	void *bytes = calloc(n_bytes, 1);
	tcopy_array array = rig_array(bytes, TCOPY_UINT8, 1, &n_bytes);
	tcopy_operand other = { 0 };
	tcopy_operand there = { 0 };
	tcopy_tensor last;
	char found;

	setenv("STANDIN_PEER", "0", 1);
	start_counting();
	there.tensor = rig_create(rig.client, TCOPY_UINT8, 1, &n_bytes);
	if (_i == 1)
		other.array = &array;
	else
		other.tensor = rig_create_on(rig.client, _i ? rig.second_gpu : "cpu", TCOPY_UINT8,
		                             1, &n_bytes, NULL);
	last = rig_view(rig.client, there.tensor, 0, NULL, NULL, n_bytes - 1);

	rig_write(rig.client, last, "x");
	ck_assert_ok(tcopy_copy_many(rig.client, &(tcopy_pair){ other, there }, 1, NULL));
	rig_write(rig.client, last, "y");
	ck_assert_ok(tcopy_copy_many(rig.client, &(tcopy_pair){ there, other }, 1, NULL));
	rig_read(rig.client, last, &found);
	ck_assert_int_eq(found, 'x');

	ck_assert_int_gt(count("pinned_bytes_peak"), 0);
	ck_assert_int_le(count("pinned_bytes_peak"), n_gpus * STAGING_LIMIT_BYTES);
	ck_assert_int_le(count("device_bytes_peak"), n_gpus * (n_bytes + STAGING_LIMIT_BYTES));
	ck_assert_int_le(rig_device_status("cpu", "bytes_reserved"),
	                 (_i ? 0 : n_bytes) + STAGING_LIMIT_BYTES);
	free(bytes);
}

/* So many floats take several turns of any job, and a copy's turns are one step each. */
#define LONG_COUNT (32 * MIB)

static void check_counting(tcopy_tensor floats)
{
	const int64_t step = MIB;
	float found[LONG_COUNT / MIB];

	rig_read(rig.client,
	         rig_view(rig.client, floats, SHAPE(ARRAY_SIZE(found)), &step, step - 1), found);
	for (size_t i = 0; i < ARRAY_SIZE(found); i++)
		ck_assert_float_eq(found[i], (float)((i + 1) * MIB - 1));
}

/* The stand-in runs only what is waited for, so a stream is idle only if the daemon empties it. */
static void copy_without_a_gap(const tcopy_pair *pairs, size_t n_pairs)
{
	int64_t n_starts = count("idle_starts");
	int64_t n_transfers = count("cuMemcpy");

	ck_assert_ok(tcopy_copy_many(rig.client, pairs, n_pairs, NULL));
	ck_assert_int_ge(count("cuMemcpy") - n_transfers, 4);
	ck_assert_int_eq(count("idle_starts") - n_starts, 1);
}

static tcopy_pair pair_of(tcopy_tensor destination, tcopy_tensor source)
{
	return (tcopy_pair){ .destination.tensor = destination, .source.tensor = source };
}

TEST_LOOP(the_stream_never_runs_empty_during_a_long_copy, rig_has_standin() ? 2 : 0)
{
	tcopy_tensor there, back;
	tcopy_pair pair;

	start_counting();
	there = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(LONG_COUNT));
	back = _i ? rig_create_pinned(TCOPY_FLOAT32, SHAPE(LONG_COUNT))
	          : rig_create_on(rig.client, "cpu", TCOPY_FLOAT32, SHAPE(LONG_COUNT), NULL);
	ck_assert_ok(tcopy_copy(rig.client, there, rig_count_on("cpu", LONG_COUNT), NULL));

	pair = pair_of(back, there);
	copy_without_a_gap(&pair, 1);
	check_counting(back);

	pair = pair_of(rig_create(rig.client, TCOPY_FLOAT32, SHAPE(LONG_COUNT)), back);
	copy_without_a_gap(&pair, 1);
	check_counting(pair.destination.tensor);
	ck_assert_int_eq(count("queued_peak"), 2);
}

STANDIN_TEST(the_stream_never_runs_empty_between_staged_pairs)
{
	tcopy_pair up[5], down[5];

	start_counting();
	for (int i = 0; i < 5; i++) {
		tcopy_tensor there = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));

		up[i] = pair_of(there,
		                rig_view(rig.client, rig_count_on("cpu", 6), SHAPE(2), NULL, i));
		down[i] = pair_of(rig_create_on(rig.client, "cpu", TCOPY_FLOAT32, SHAPE(2), NULL),
		                  there);
	}
	copy_without_a_gap(up, 5);
	copy_without_a_gap(down, 5);
	for (int i = 0; i < 5; i++)
		ck_assert_floats(down[i].destination.tensor, i, i + 1);
}

STANDIN_TEST(the_stream_never_runs_empty_during_a_move_between_tiers)
{
	tcopy_publish_options options = { .size = sizeof(options), .evict = TCOPY_EVICT_CACHE };
	tcopy_entry entry = { .key = TCOPY_LONE_KEY };
	int64_t n_starts;
	int64_t n_fills;

	start_counting();
	entry.tensor = rig_count_on(rig.device, LONG_COUNT);
	ck_assert_ok(tcopy_publish(rig.client, "a", &entry, 1, &options, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));

	n_starts = count("idle_starts");
	ck_assert_ok(evict_to("a", "cpu"));
	ck_assert_int_eq(count("idle_starts") - n_starts, 1);

	/* New memory is first filled with zeros, by a job of its own. */
	n_starts = count("idle_starts");
	n_fills = count("cuMemset");
	entry.tensor = rig_open(rig.client, "a", false);
	ck_assert_int_eq(count("idle_starts") - n_starts, 1 + count("cuMemset") - n_fills);
	check_counting(entry.tensor);
}

#define N_TURNS 100

/* A copy of N_TURNS uploads, which is under way when this returns. */
static tcopy_fence *start_long_upload(void)
{
	int64_t n_uploads = count("cuMemcpyHtoDAsync");
	tcopy_pair pairs[N_TURNS];
	tcopy_fence *fence;

	pairs[0] = pair_of(rig_create(rig.client, TCOPY_UINT8, SHAPE(32 * MIB)),
	                   rig_create_pinned(TCOPY_UINT8, SHAPE(32 * MIB)));
	for (size_t i = 1; i < N_TURNS; i++)
		pairs[i] = pairs[0];
	ck_assert_ok(tcopy_copy_async(rig.client, pairs, N_TURNS, NULL, &fence));
	ck_assert_soon(count("cuMemcpyHtoDAsync") >= n_uploads + 2);
	return fence;
}

STANDIN_TEST(a_small_copy_overtakes_one_that_keeps_the_stream_busy)
{
	tcopy_tensor source, copy;
	tcopy_fence *fence;

	start_counting();
	source = rig_count_on(rig.device, 2);
	copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	fence = start_long_upload();
	ck_assert_ok(tcopy_copy(rig.client, copy, source, NULL));
	ck_assert_int_eq(tcopy_fence_wait(fence, 0), TCOPY_ERROR_TIMEOUT);
	ck_assert_floats(copy, 0, 1);
	rig_finish(fence);
	ck_assert_int_eq(count("queued_peak"), 2);
}

/* A call fails with an earlier turn on the stream. That turn must not run over what is poked. */
TEST_LOOP(a_copy_that_fails_between_turns_leaves_nothing_running, rig_has_standin() ? 3 : 0)
{
	static const char *const faults[] = { "cuMemcpyHtoDAsync:5", "cuEventRecord:12",
		                              "cuEventSynchronize:12" };
	tcopy_tensor there, pinned;
	tcopy_mapping *mapping;
	tcopy_pair pairs[16];

	setenv("STANDIN_FAIL", faults[_i], 1);
	start_counting();
	unsetenv("STANDIN_FAIL");
	there = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(8 * MIB));
	pinned = rig_create_pinned(TCOPY_FLOAT32, SHAPE(8 * MIB));
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		pairs[i] = pair_of(there, pinned);
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, ARRAY_SIZE(pairs), NULL),
	                  TCOPY_ERROR_DEVICE, "CUDA_ERROR_UNKNOWN");
	ck_assert_int_eq(count("queued_peak"), 2);

	ck_assert_ok(tcopy_map(rig.client, there, &mapping));
	rig_poke(tcopy_mapping_data(mapping), (float[]){ 7, 7 }, 8);
	tcopy_unmap(mapping);
	ck_assert_floats(rig_view(rig.client, there, SHAPE(2), NULL, 0), 7, 7);
}
