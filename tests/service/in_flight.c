/* What happens around asynchronous copies: other calls, other fences, and the client's end. */
#include "tests/service/rig.h"

#define N_COPIES 3000

TEST(disconnecting_loses_no_copy_whose_fence_was_freed)
{
	static tcopy_tensor cells[N_COPIES];
	static char found[N_COPIES];
	tcopy_client *client = rig_connect();
	tcopy_tensor row = rig_create(client, TCOPY_UINT8, SHAPE(N_COPIES));
	tcopy_pair pair = { .source.tensor = rig_create(client, TCOPY_UINT8, SHAPE(1)) };
	tcopy_fence *fence;

	rig_write(client, pair.source.tensor, "x");
	rig_publish(client, "row", row);
	for (int64_t i = 0; i < N_COPIES; i++)
		cells[i] = rig_view(client, row, SHAPE(1), NULL, i);
	for (int64_t i = 0; i < N_COPIES; i++) {
		pair.destination.tensor = cells[i];
		ck_assert_ok(tcopy_copy_async(client, &pair, 1, NULL, &fence));
		tcopy_fence_free(fence);
	}
	tcopy_disconnect(client);

	rig_read(rig.client, rig_open(rig.client, "row", false), found);
	ck_assert_ptr_null(memchr(found, 0, sizeof(found)));
}

TEST(deleting_every_tensor_fails_no_copy_in_flight)
{
	tcopy_array value = { .size = sizeof(value), .data = "x", .dtype = TCOPY_UINT8 };
	tcopy_pair pair = { .source.array = &value };
	tcopy_status status;
	tcopy_fence *fence;

	for (int round = 0; round < 200; round++) {
		pair.destination.tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
		ck_assert_ok(tcopy_copy_async(rig.client, &pair, 1, NULL, &fence));
		do
			ck_assert_ok(tcopy_delete_all(rig.client));
		while ((status = tcopy_fence_wait(fence, 0)) == TCOPY_ERROR_TIMEOUT);
		ck_assert_ok(status);
		tcopy_fence_free(fence);
	}
}

STANDIN_TEST(a_fence_behind_a_held_stream_holds_up_no_other_fence)
{
	tcopy_array value = { .size = sizeof(value), .data = "x", .dtype = TCOPY_UINT8 };
	tcopy_copy_options options = { .size = sizeof(options) };
	tcopy_pair pair = { .source.array = &value };
	tcopy_fence *held;
	tcopy_fence *other;

	ck_assert_int_eq(rig_cuda("cuStreamCreate", (uintptr_t)&options.stream, 1, 0), 0);
	((void (*)(void *))rig_cuda_symbol("standin_hold"))(options.stream);
	pair.destination.tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_ok(tcopy_copy_async(rig.client, &pair, 1, &options, &held));
	pair.destination.tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_ok(tcopy_copy_async(rig.client, &pair, 1, NULL, &other));

	ck_assert_ok(tcopy_fence_wait(other, TCOPY_FOREVER));
	ck_assert_int_eq(tcopy_fence_wait(held, 0), TCOPY_ERROR_TIMEOUT);
	((void (*)(void *))rig_cuda_symbol("standin_release"))(options.stream);
	ck_assert_ok(tcopy_fence_wait(held, TCOPY_FOREVER));
	tcopy_fence_free(held);
	tcopy_fence_free(other);
	ck_assert_int_eq(rig_cuda("cuStreamDestroy_v2", (uintptr_t)options.stream, 0, 0), 0);
}

GPU_TEST(a_cached_mapping_and_a_mixed_batch_notice_that_the_lender_has_gone)
{
	tcopy_array lent = { .size = sizeof(lent), .dtype = TCOPY_UINT8, .device = rig.device };
	tcopy_array value = { .size = sizeof(value), .data = "x", .dtype = TCOPY_UINT8 };
	tcopy_tensor target = rig_create(rig.client, TCOPY_UINT8, 0, NULL);
	tcopy_client *lender = rig_connect();
	tcopy_mapping *mapping;
	tcopy_fence *returned;
	tcopy_tensor tensor;

	ck_assert_int_eq(rig_cuda("cuMemAlloc_v2", (uintptr_t)&lent.data, 2 * MIB, 0), 0);
	ck_assert_ok(tcopy_adopt(lender, &lent, NULL, &tensor, &returned));
	rig_publish(lender, "lent", tensor);
	tensor = rig_open(rig.client, "lent", false);
	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	tcopy_unmap(mapping);
	tcopy_fence_free(returned);
	tcopy_disconnect(lender);
	ck_assert_soon(rig_status("clients") == 1);

	ck_assert_refused(tcopy_map(rig.client, tensor, &mapping), TCOPY_ERROR_NOT_FOUND, "lender");
	ck_assert_refused(
		tcopy_copy_many(rig.client,
	                        (tcopy_pair[]){ { { .tensor = target }, { .array = &value } },
	                                        { { .tensor = target }, { .tensor = tensor } } },
	                        2, NULL),
		TCOPY_ERROR_NOT_FOUND, "pair 1");
	rig_check_mapped(rig.client, target, "", 1);
}
