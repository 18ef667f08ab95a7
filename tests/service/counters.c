/* What copies cost the daemon, by the stand-in driver's counters. */
#include <stdio.h>
#include <stdlib.h>

#include "proto/wire.h"
#include "tests/service/rig.h"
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
