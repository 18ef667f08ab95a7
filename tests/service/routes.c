/* Copies between GPUs, and pinned host tensors. */
#include <stdlib.h>

#include "tests/service/rig.h"

/* The stand-in runs with peer access and without. Hardware may have only one GPU. */
#define N_PEERINGS (rig_has_standin() ? 2 : rig_has_gpu())

static void start_two_gpus(int peering)
{
	if (rig_has_standin()) {
		setenv("STANDIN_PEER", peering ? "0" : "1", 1);
		rig_restart(NULL);
		ck_assert(rig.second_gpu[0]);
	}
	if (!rig.second_gpu[0])
		runner_skip("there is no second GPU");
}

TEST_LOOP(channels_last_copies_between_gpus, N_PEERINGS)
{
	const char *gpus[] = { rig.device, rig.second_gpu };

	start_two_gpus(_i);
	for (int from = 0; from < 2; from++) {
		tcopy_tensor source = rig_view(rig.client, rig_count_on(gpus[from], 12),
		                               SHAPE(1, 2, 2, 3), LIST(12, 1, 6, 2), 0);
		tcopy_tensor copy = rig_create_on(rig.client, gpus[!from], TCOPY_FLOAT32,
		                                  SHAPE(1, 2, 2, 3), NULL);

		ck_assert_ok(tcopy_copy(rig.client, copy, source, NULL));
		ck_assert_floats(copy, 0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11);
	}
}

TEST_LOOP(a_copy_between_gpus_is_ordered_against_both, N_PEERINGS)
{
	tcopy_tensor chain[4];

	start_two_gpus(_i);
	chain[0] = rig_count_on(rig.device, MIB);
	for (int i = 1; i < 4; i++)
		chain[i] = rig_create_on(rig.client, i < 2 ? rig.device : rig.second_gpu,
		                         TCOPY_FLOAT32, SHAPE(MIB), NULL);
	for (int i = 1; i < 4; i++)
		tcopy_fence_free(rig_copy_async((tcopy_pair){ .destination.tensor = chain[i],
		                                              .source.tensor = chain[i - 1] },
		                                NULL));
	ck_assert_floats(rig_view(rig.client, chain[3], SHAPE(2), LIST(MIB - 2), 1), 1, MIB - 1);
}

static void read_pinned(tcopy_client *client)
{
	tcopy_tensor tensor = rig_open(client, "a", false);
	tcopy_mapping *mapping;

	ck_assert(rig_describe(client, tensor).pinned);
	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	ck_assert_bytes(tcopy_mapping_data(mapping), ((float[]){ 0, 1, 2, 3 }), 16);
	tcopy_unmap(mapping);
	ck_assert(!rig_driver_is_loaded());
}

GPU_TEST(a_pinned_tensor_is_host_memory_that_the_gpu_reaches)
{
	tcopy_tensor pinned = rig_create_pinned(TCOPY_FLOAT32, SHAPE(4));
	tcopy_tensor transposed = rig_view(rig.client, pinned, SHAPE(2, 2), LIST(1, 2), 0);
	tcopy_tensor copy = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2, 2));

	ck_assert_str_eq(rig_describe(rig.client, pinned).device, "cpu");
	ck_assert(rig_describe(rig.client, transposed).pinned);
	ck_assert(!rig_describe(rig.client, rig_count_on("cpu", 4)).pinned);

	ck_assert_ok(tcopy_copy(rig.client, pinned, rig_count_on(rig.device, 4), NULL));
	ck_assert_ok(tcopy_copy(rig.client, copy, transposed, NULL));
	ck_assert_floats(copy, 0, 2, 1, 3);
	rig_publish(rig.client, "a", pinned);
	rig_join(rig_spawn(read_pinned));
}

GPU_TEST(a_gpu_tensor_cannot_be_pinned)
{
	tcopy_create_options create = { .size = sizeof(create),
		                        .device = rig.device,
		                        .pinned = true };
	tcopy_put_options put = { .size = sizeof(put), .device = rig.device, .pinned = true };
	tcopy_array array = rig_array("x", TCOPY_UINT8, SHAPE(1));
	tcopy_tensor tensor;

	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &create, &tensor),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "pinned");
	ck_assert_refused(
		tcopy_put(rig.client, &(tcopy_operand){ .array = &array }, 1, &put, &tensor),
		TCOPY_ERROR_INVALID_ARGUMENT, "pinned");
	ck_assert_int_eq(rig_status("storages"), 0);
}
