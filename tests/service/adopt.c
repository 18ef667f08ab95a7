/* Borrowed memory: a process's own GPU allocation, shared in place. */
#include <stdlib.h>

#include "tests/service/rig.h"

static const float counting[] = { 0, 1, 2, 3, 4, 5, 6, 7 };

static tcopy_tensor adopt(void *data, int64_t count, tcopy_fence **returned)
{
	tcopy_array array = rig_array(data, TCOPY_FLOAT32, 1, &count);
	tcopy_tensor tensor;

	array.device = rig.device;
	ck_assert_ok(tcopy_adopt(rig.client, &array, NULL, &tensor, returned));
	return tensor;
}

static void check_memory(const void *memory, const float *expected)
{
	float found[ARRAY_SIZE(counting)];

	rig_peek(memory, found, sizeof(found));
	ck_assert_bytes(found, expected, sizeof(found));
}

GPU_TEST(adopted_memory_is_never_freed_and_can_be_adopted_again)
{
	float *memory = rig_gpu_memory_new(counting, sizeof(counting));

	for (int round = 0; round < 2; round++) {
		tcopy_fence *returned;
		tcopy_tensor tensor = adopt(memory, 8, &returned);
		tcopy_tensor view = rig_view(rig.client, tensor, SHAPE(2), LIST(2), 5);

		ck_assert(rig_describe(rig.client, tensor).borrowed);
		ck_assert(rig_describe(rig.client, view).borrowed);
		ck_assert_ok(tcopy_delete(rig.client, tensor));
		ck_assert_floats(view, 5, 7);
		ck_assert_int_eq(tcopy_fence_wait(returned, 0), TCOPY_ERROR_TIMEOUT);
		ck_assert_ok(tcopy_delete(rig.client, view));
		rig_finish(returned);
		check_memory(memory, counting);
	}
	/* The stand-in aborts here if the daemon still has the memory open. */
	rig_gpu_memory_free(memory);
}

static void borrow(tcopy_client *client)
{
	tcopy_mapping *mapping;
	tcopy_tensor tensor;

	rig_checkpoint();
	tensor = rig_open(client, "lent", true);
	ck_assert(rig_describe(client, tensor).borrowed);
	rig_check_mapped(client, tensor, counting + 3, 16);
	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	rig_poke(tcopy_mapping_data(mapping), &(float){ -3 }, 4);
	rig_write(client, rig_view(client, tensor, 0, NULL, NULL, 3), &(float){ -6 });
	ck_assert_ok(tcopy_delete_all(client));
	rig_checkpoint();
	tcopy_unmap(mapping);
	ck_assert_ok(tcopy_unpark());
	rig_checkpoint();
}

GPU_TEST(memory_at_an_offset_is_shared_in_place_until_the_last_borrower_lets_go)
{
	pid_t borrower = rig_spawn(borrow);
	float *memory = rig_gpu_memory_new(counting, sizeof(counting));
	tcopy_fence *returned;
	tcopy_tensor tensor = adopt(memory + 3, 4, &returned);
	tcopy_mapping *mapping;
	tcopy_tensor view;

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	ck_assert_ptr_eq(tcopy_mapping_data(mapping), memory + 3);
	tcopy_unmap(mapping);
	ck_assert_refused(tcopy_reinterpret(rig.client, tensor, SHAPE(5), NULL, &view),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "out of bounds");

	rig_publish(rig.client, "lent", tensor);
	rig_await_checkpoint();
	rig_resume();
	rig_await_checkpoint();
	check_memory(memory, (float[]){ 0, 1, 2, -3, 4, 5, -6, 7 });

	ck_assert_ok(tcopy_unpublish(rig.client, "lent"));
	ck_assert_ok(tcopy_delete_all(rig.client));
	ck_assert_int_eq(tcopy_fence_wait(returned, 20), TCOPY_ERROR_TIMEOUT);
	rig_resume();
	rig_await_checkpoint();
	rig_finish(returned);
	rig_gpu_memory_free(memory);
	rig_resume();
	rig_join(borrower);
}

GPU_TEST(two_tensors_adopted_from_one_allocation_overlap_and_return_separately)
{
	float *memory = rig_gpu_memory_new(counting, sizeof(counting));
	tcopy_fence *returned[2];
	tcopy_tensor low = adopt(memory, 4, &returned[0]);
	tcopy_tensor high = adopt(memory + 1, 4, &returned[1]);

	ck_assert_ok(tcopy_copy(rig.client, high, low, NULL));
	ck_assert_ok(tcopy_delete(rig.client, low));
	rig_finish(returned[0]);
	ck_assert_floats(high, 0, 1, 2, 3);
	ck_assert_ok(tcopy_delete(rig.client, high));
	rig_finish(returned[1]);
	rig_gpu_memory_free(memory);
}

GPU_TEST(adopting_waits_for_the_stream)
{
	tcopy_adopt_options options = { .size = sizeof(options), .stream = rig_stream_new() };
	tcopy_array array = rig_array(rig_gpu_memory_new(counting, 8), TCOPY_FLOAT32, SHAPE(2));
	tcopy_fence *returned;
	tcopy_tensor tensor;

	array.device = rig.device;
	rig_stream_fill(options.stream, array.data, 0, 8);
	ck_assert_ok(tcopy_adopt(rig.client, &array, &options, &tensor, &returned));
	ck_assert_floats(tensor, 0, 0);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	rig_finish(returned);
	rig_gpu_memory_free(array.data);
	rig_stream_free(options.stream);
}

TEST(memory_that_cannot_be_exported_is_refused_with_a_pointer_to_put)
{
	tcopy_array array = rig_array(counting, TCOPY_FLOAT32, SHAPE(8));
	tcopy_tensor tensor = rig_count_on(rig.device, 8);
	tcopy_mapping *mapping;
	tcopy_fence *returned;

	ck_assert_refused(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned),
	                  TCOPY_ERROR_UNSUPPORTED, "put");
	if (rig_describe(rig.client, tensor).sharing != TCOPY_SHARING_VMM)
		return;

	/* A VMM mapping, as PyTorch's expandable segments are, has no IPC handle. */
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	array.data = tcopy_mapping_data(mapping);
	array.device = rig.device;
	ck_assert_refused(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned),
	                  TCOPY_ERROR_UNSUPPORTED, "put");
	ck_assert_contains(tcopy_last_error(), "cudaMalloc");
	tcopy_unmap(mapping);
}

GPU_TEST(an_array_that_is_reversed_or_leaves_its_allocation_is_not_adopted)
{
	float *memory = rig_gpu_memory_new(counting, sizeof(counting));
	tcopy_array array = rig_array(memory + 7, TCOPY_FLOAT32, SHAPE(2));
	tcopy_fence *returned;
	tcopy_tensor tensor;

	array.device = rig.device;
	array.strides = LIST(-1);
	ck_assert_refused(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned),
	                  TCOPY_ERROR_UNSUPPORTED, "negative stride");
	array.strides = LIST(GIB);
	ck_assert_refused(tcopy_adopt(rig.client, &array, NULL, &tensor, &returned),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "allocation");
	ck_assert_int_eq(rig_status("storages"), 0);
	rig_gpu_memory_free(memory);
}

#define N_LENT (4 * MIB)

static void lend(tcopy_client *client)
{
	float *zeros = calloc(N_LENT, sizeof(*zeros));
	tcopy_fence *returned;

	rig_publish(client, "lent",
	            adopt(rig_gpu_memory_new(zeros, N_LENT * 4), N_LENT, &returned));
	free(zeros);
	rig_checkpoint();
}

GPU_TEST(a_lender_killed_during_copies_harms_only_what_it_lent)
{
	pid_t lender = rig_spawn(lend);
	tcopy_tensor bystander = rig_count_on(rig.device, 3);
	tcopy_pair pair = { .destination.tensor = rig_create(rig.client, TCOPY_FLOAT32,
		                                             SHAPE(N_LENT)) };
	tcopy_mapping *mapping;
	tcopy_fence *fences[50];

	rig_await_checkpoint();
	pair.source.tensor = rig_open(rig.client, "lent", false);
	for (size_t i = 0; i < ARRAY_SIZE(fences); i++)
		fences[i] = rig_copy_async(pair, NULL);
	rig_kill(lender);
	for (size_t i = 0; i < ARRAY_SIZE(fences); i++) {
		if (tcopy_fence_wait(fences[i], TCOPY_FOREVER) != TCOPY_OK)
			ck_assert_contains(tcopy_last_error(), "lender");
		tcopy_fence_free(fences[i]);
	}

	ck_assert_soon(rig_status("clients") == 1);
	ck_assert_int_ne(tcopy_copy_many(rig.client, &pair, 1, NULL), TCOPY_OK);
	ck_assert_contains(tcopy_last_error(), "lender");
	ck_assert_int_ne(tcopy_map(rig.client, pair.source.tensor, &mapping), TCOPY_OK);
	ck_assert_contains(tcopy_last_error(), "lender");
	ck_assert_floats(bystander, 0, 1, 2);
}

static void idle(tcopy_client *client UNUSED)
{
	rig_checkpoint();
}

GPU_TEST(a_forked_child_holds_no_bundle_against_its_lender)
{
	float *memory = rig_gpu_memory_new(counting, sizeof(counting));
	tcopy_fence *returned;
	tcopy_entry entry = { "w", adopt(memory, 8, &returned) };
	tcopy_bundle *bundle;
	pid_t child;

	ck_assert_ok(tcopy_bundle_create(rig.client, &entry, 1, NULL, &bundle));
	child = rig_fork(idle);
	rig_await_checkpoint();
	tcopy_bundle_close(bundle);
	ck_assert_ok(tcopy_delete(rig.client, entry.tensor));
	ck_assert_ok(tcopy_fence_wait(returned, 20000));
	tcopy_fence_free(returned);
	rig_resume();
	rig_join(child);
	rig_gpu_memory_free(memory);
}

static tcopy_bundle *mixed;

static void read_what_is_not_borrowed(tcopy_client *client)
{
	tcopy_tensor tensor;
	uint64_t refcount;

	ck_assert_ok(tcopy_bundle_find(mixed, "own", &tensor));
	ck_assert_ok(tcopy_refcount(client, tensor, &refcount));
	ck_assert_floats(tensor, 0, 1);
}

GPU_TEST(a_forked_child_keeps_the_entries_beside_a_borrowed_one)
{
	float *memory = rig_gpu_memory_new(counting, sizeof(counting));
	tcopy_fence *returned;
	tcopy_entry entries[] = { { "w", adopt(memory, 8, &returned) },
		                  { "own", rig_count_on("cpu", 2) } };

	ck_assert_ok(tcopy_bundle_create(rig.client, entries, 2, NULL, &mixed));
	rig_join(rig_fork(read_what_is_not_borrowed));
	tcopy_bundle_close(mixed);
	ck_assert_ok(tcopy_delete(rig.client, entries[0].tensor));
	rig_finish(returned);
	rig_gpu_memory_free(memory);
}
