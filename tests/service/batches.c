/* Many copies in one call. */
#include <stdlib.h>

#include "tests/service/rig.h"

/* Even at 20 bytes a pair, more than a frame holds. */
#define N_MANY 60000

TEST(an_empty_batch_and_empty_pairs_have_nothing_to_do)
{
	tcopy_array nothing = rig_array(NULL, TCOPY_INT8, SHAPE(3, 0));
	tcopy_tensor empty = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(3, 0));
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	const tcopy_pair pairs[] = {
		{ .destination.tensor = empty, .source.array = &nothing },
		{ .destination.array = &nothing, .source.tensor = empty },
		{ .destination.tensor = empty, .source.tensor = empty },
		{ .destination.tensor = copy, .source.tensor = rig_count_on("cpu", 2) },
	};
	tcopy_fence *fence;

	ck_assert_ok(tcopy_copy_many(rig.client, NULL, 0, NULL));
	for (size_t n_pairs = 0; n_pairs <= ARRAY_SIZE(pairs); n_pairs++) {
		ck_assert_ok(tcopy_copy_async(rig.client, pairs, n_pairs, NULL, &fence));
		rig_finish(fence);
	}
	ck_assert_floats(copy, 0, 1);
}

TEST(counts_that_do_not_match_refuse_a_batch_of_reshapes)
{
	tcopy_copy_options options = { .size = sizeof(options), .reshape = true };
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2, 2));
	const tcopy_pair pairs[] = {
		{ .destination.tensor = copy, .source.tensor = rig_count_on(rig.device, 4) },
		{ .destination.tensor = copy, .source.tensor = rig_count_on(rig.device, 5) },
	};

	ck_assert_refused(tcopy_copy_many(rig.client, pairs, 2, &options),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "not 4 and 5");
	ck_assert_contains(tcopy_last_error(), "pair 1");
	ck_assert_floats(copy, 0, 0, 0, 0);
}

TEST_LOOP(a_batch_larger_than_a_frame_is_checked_whole_and_then_runs, 2)
{
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(3));
	tcopy_tensor source = rig_count_on(rig.device, 10);
	tcopy_array array = rig_array((float[]){ 7 }, TCOPY_FLOAT32, 0, NULL);
	tcopy_operand seven = { .array = &array };
	tcopy_pair *pairs = calloc(N_MANY, sizeof(*pairs));
	tcopy_tensor cells[3];

	if (_i)
		seven = (tcopy_operand){ .tensor = rig_view(rig.client, source, 0, NULL, NULL, 7) };
	for (int i = 0; i < 3; i++)
		cells[i] = rig_view(rig.client, copy, 0, NULL, NULL, i);
	for (int i = 0; i < N_MANY; i++)
		pairs[i] = (tcopy_pair){ .destination.tensor = cells[i > 0], .source = seven };

	pairs[N_MANY - 1] = (tcopy_pair){ .destination.tensor = copy, .source.tensor = source };
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, N_MANY, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "pair 59999");
	pairs[N_MANY - 1].source.tensor.id = UINT64_MAX;
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, N_MANY, NULL), TCOPY_ERROR_NOT_FOUND,
	                  "pair 59999");
	ck_assert_floats(copy, 0, 0, 0);

	pairs[N_MANY - 1] = (tcopy_pair){ .destination.tensor = cells[2],
		                          .source.tensor = cells[0] };
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, N_MANY, NULL));
	ck_assert_floats(copy, 7, 7, 7);
	free(pairs);
}

TEST(each_pair_sees_what_the_one_before_it_wrote)
{
	enum {
		N_LINKS = 2500
	};
	static tcopy_pair pairs[N_LINKS + 1];
	const char *devices[] = { rig.device, rig.device, "cpu", "cpu",
		                  rig.second_gpu[0] ? rig.second_gpu : rig.device };
	const tcopy_dtype dtypes[] = { TCOPY_INT32, TCOPY_INT32, TCOPY_FLOAT16 };
	int32_t result[3] = { 0 };
	tcopy_array first = rig_array((int32_t[]){ 4, 5, 6 }, TCOPY_INT32, SHAPE(3));
	tcopy_array last = rig_array(result, TCOPY_INT32, SHAPE(3));

	pairs[0].source.array = &first;
	for (int i = 0; i < N_LINKS; i++) {
		pairs[i].destination.tensor = rig_create_on(rig.client, devices[i % 5],
		                                            dtypes[i % 3], SHAPE(3), NULL);
		pairs[i + 1].source = pairs[i].destination;
	}
	pairs[N_LINKS].destination.array = &last;
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, N_LINKS + 1, NULL));
	ck_assert_bytes(result, first.data, sizeof(result));
}

TEST(a_batch_swaps_two_tensors_through_an_array)
{
	tcopy_tensor base = rig_count_on(rig.device, 4);
	tcopy_tensor left = rig_view(rig.client, base, SHAPE(2), NULL, 0);
	tcopy_tensor right = rig_view(rig.client, base, SHAPE(2), NULL, 2);
	tcopy_array spare = rig_array((float[]){ 9, 9 }, TCOPY_FLOAT32, SHAPE(2));
	const tcopy_pair pairs[] = {
		{ .destination.array = &spare, .source.tensor = left },
		{ .destination.tensor = left, .source.tensor = right },
		{ .destination.tensor = right, .source.array = &spare },
	};

	ck_assert_ok(tcopy_copy_many(rig.client, pairs, 3, NULL));
	ck_assert_floats(base, 2, 3, 0, 1);
}

TEST(the_last_of_many_writes_to_one_tensor_wins)
{
	enum {
		COUNT = 5000
	};
	static float large[COUNT];
	tcopy_tensor tensor = rig_count_on(rig.device, COUNT);
	tcopy_tensor head = rig_view(rig.client, tensor, SHAPE(2), NULL, 0);
	const tcopy_array arrays[] = {
		rig_array((float[]){ 5, 6 }, TCOPY_FLOAT32, SHAPE(2)),
		rig_array(large, TCOPY_FLOAT32, SHAPE(COUNT)),
		rig_array((float[]){ 7, 8 }, TCOPY_FLOAT32, SHAPE(2)),
	};
	const tcopy_pair pairs[] = {
		{ .destination.tensor = head, .source.array = &arrays[0] },
		{ .destination.tensor = tensor, .source.array = &arrays[1] },
		{ .destination.tensor = head, .source.array = &arrays[0] },
		{ .destination.tensor = head, .source.array = &arrays[2] },
	};

	ck_assert_ok(tcopy_copy_many(rig.client, pairs, 2, NULL));
	ck_assert_floats(head, 0, 0);
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, 4, NULL));
	ck_assert_floats(head, 7, 8);
}

/* Enough bytes to be shared among threads. Some rounds chain, repeat or swap their pairs. */
TEST_LOOP(small_dense_pairs_give_what_one_after_another_would, 4)
{
	enum {
		N_TENSORS = 64,
		N_PAIRS = N_TENSORS / 2,
		LENGTH = 20001
	};
	static float values[N_TENSORS][LENGTH], found[LENGTH];
	tcopy_array array = rig_array(found, TCOPY_FLOAT32, SHAPE(LENGTH));
	tcopy_tensor tensors[N_TENSORS];
	tcopy_pair pairs[N_PAIRS];

	for (int i = 0; i < N_TENSORS; i++) {
		for (int j = 0; j < LENGTH; j++)
			found[j] = values[i][j] = (float)(i * LENGTH + j);
		tensors[i] = rig_view(rig.client,
		                      rig_create(rig.client, TCOPY_FLOAT32, SHAPE(LENGTH + 3)),
		                      SHAPE(LENGTH), NULL, i % 4);
		ck_assert_ok(tcopy_write(rig.client, tensors[i], &array, NULL));
	}
	for (int i = 0; i < N_PAIRS; i++) {
		bool is_last = i == N_PAIRS - 1;
		int to = is_last && _i == 1 ? 0 : is_last && _i == 2 ? 1 : 2 * i;
		int from = is_last && _i == 3 ? 2 * i - 2 : 2 * i + 1;

		pairs[i] = (tcopy_pair){ .destination.tensor = tensors[to],
			                 .source.tensor = tensors[from] };
		memcpy(values[to], values[from], sizeof(values[to]));
	}
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, N_PAIRS, NULL));

	for (int i = 0; i < N_TENSORS; i++) {
		ck_assert_ok(tcopy_read(rig.client, &array, tensors[i], NULL));
		ck_assert_bytes(found, values[i], sizeof(found));
	}
}
