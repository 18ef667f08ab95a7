/* Who else can reach a GPU's memory, and what a copy reserves there before it writes. */
#include <stdlib.h>

#include "tests/service/rig.h"

#define STANDIN_MIB 8192

/* Its child holds the driver's descriptors, and so the fill outlives it. */
static void queue_a_fill_and_fork(tcopy_client *client)
{
	tcopy_tensor tensor = rig_open(client, "victim", true);
	void *stream = rig_stream_new();
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, tensor, &mapping));
	rig_stream_hold(stream);
	rig_stream_fill(stream, tcopy_mapping_data(mapping), 'x',
	                rig_describe(client, tensor).storage_bytes);
	if (fork() == 0) {
		tcopy_unmap(mapping);
		tcopy_disconnect(client);
		rig_checkpoint();
		((void (*)(void))rig_cuda_symbol("standin_run_orphaned_work"))();
		rig_resume();
		_exit(EXIT_SUCCESS);
	}
	pause();
}

/* A range of a slab that another tensor keeps, and a segment of its own. */
TEST_LOOP(a_dead_processs_kernels_write_into_no_new_tensor, rig_has_standin() ? 2 : 0)
{
	int64_t count = _i ? 3 * MIB : 2;
	tcopy_tensor fresh;
	int n_descriptors;
	pid_t child;

	rig_need_pidfd();
	rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	fresh = rig_create(rig.client, TCOPY_FLOAT32, 1, &count);
	rig_publish(rig.client, "victim", fresh);
	ck_assert_ok(tcopy_delete(rig.client, fresh));
	rig_status("clients");
	n_descriptors = rig_count_descriptors(rig.daemon);
	child = rig_spawn(queue_a_fill_and_fork);
	rig_await_checkpoint();
	rig_kill(child);
	ck_assert_soon(rig_status("clients") == 1 &&
	               rig_count_descriptors(rig.daemon) <= n_descriptors);

	ck_assert_ok(tcopy_unpublish(rig.client, "victim"));
	fresh = rig_create(rig.client, TCOPY_FLOAT32, 1, &count);
	rig_resume();
	rig_await_checkpoint();
	ck_assert_floats(rig_view(rig.client, fresh, SHAPE(2), NULL, 0), 0, 0);
}

static void map_read_only(tcopy_client *client)
{
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(client, rig_open(client, "a", false), &mapping));
	rig_checkpoint();
}

TEST_LOOP(a_dead_readers_slab_is_used_again, rig_has_gpu() && !rig_shares_by_ipc())
{
	int n_descriptors;
	pid_t child;

	rig_need_pidfd();
	rig_publish(rig.client, "a", rig_create(rig.client, TCOPY_UINT8, SHAPE(1)));
	n_descriptors = rig_count_descriptors(rig.daemon);
	child = rig_spawn(map_read_only);
	rig_await_checkpoint();
	rig_kill(child);
	ck_assert_soon(rig_count_descriptors(rig.daemon) <= n_descriptors);
	rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_int_eq(rig_device_status("cuda:0", "segments"), 1);
}

/* What cuMemGetAccess() says: 1 for reading, and 3 for writing too. */
static int access_of(int ordinal, tcopy_tensor tensor)
{
	int location[] = { 1, ordinal };
	unsigned long long flags = 0;
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(rig.client, tensor, &mapping));
	ck_assert_int_eq(rig_cuda("cuMemGetAccess", (uintptr_t)&flags, (uintptr_t)location,
	                          (uintptr_t)tcopy_mapping_data(mapping)),
	                 0);
	tcopy_unmap(mapping);
	return (int)flags;
}

TEST_LOOP(a_mapping_is_open_to_each_peer_that_can_reach_it,
          rig_shares_by_ipc() ? 0 : rig_has_gpu() + rig_has_standin())
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	int possible;

	if (!rig.second_gpu[0])
		runner_skip("there is no second GPU");
	setenv("STANDIN_PEER", _i ? "0" : "1", 1);
	ck_assert_int_eq(rig_cuda("cuDeviceCanAccessPeer", (uintptr_t)&possible, 1, 0), 0);
	rig_publish(rig.client, "a", tensor);
	ck_assert_int_eq(access_of(1, tensor), possible ? 3 : 0);
	ck_assert_int_eq(access_of(1, rig_open(rig.client, "a", false)), possible ? 1 : 0);
	ck_assert_int_eq(access_of(0, tensor), 3);
}

TEST_LOOP(a_mapping_can_be_registered_for_rdma_where_the_gpu_can,
          rig_shares_by_ipc() ? 0 : rig_has_gpu() + rig_has_standin())
{
	/* CUmemAllocationProp, and CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED. */
	struct {
		int type, handle_types, location[2];
		void *windows;
		uint8_t compression, rdma_capable, rest[6];
	} properties = { 0 };
	const int attribute = 110;
	tcopy_mapping *mapping;
	uint64_t handle;
	int supported;

	setenv("STANDIN_RDMA", _i ? "0" : "1", 1);
	rig_restart(NULL);
	ck_assert_ok(
		tcopy_map(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(1)), &mapping));
	ck_assert(rig_cuda("cuDeviceGetAttribute", (uintptr_t)&supported, attribute, 0) == 0 &&
	          rig_cuda("cuMemRetainAllocationHandle", (uintptr_t)&handle,
	                   (uintptr_t)tcopy_mapping_data(mapping), 0) == 0 &&
	          rig_cuda("cuMemGetAllocationPropertiesFromHandle", (uintptr_t)&properties, handle,
	                   0) == 0 &&
	          rig_cuda("cuMemRelease", handle, 0, 0) == 0);
	ck_assert_int_eq(properties.rdma_capable, supported);
	tcopy_unmap(mapping);
}

/*
 * The second pair needs staging on the second GPU: the daemon's for a tensor, or else the caller's.
 */
TEST_LOOP(a_batch_that_lacks_staging_on_a_full_gpu_writes_nothing, rig_has_standin() ? 2 : 0)
{
	tcopy_array array = rig_array(NULL, TCOPY_FLOAT32, SHAPE(2));
	tcopy_pair pairs[2] = { 0 };

	setenv("STANDIN_PEER", "0", 1);
	rig_occupy_gpus(0, 0);
	rig_restart(NULL);
	pairs[0].destination.tensor = rig_create_on(rig.client, "cpu", TCOPY_FLOAT32, SHAPE(2),
	                                            NULL);
	pairs[0].source.tensor = rig_count_on("cpu", 2);
	pairs[1].destination.tensor = rig_create_on(rig.client, rig.second_gpu, TCOPY_FLOAT32,
	                                            SHAPE(2), NULL);
	if (_i) {
		array.data = rig_gpu_memory_new((float[]){ 0, 1 }, 8);
		array.device = rig.device;
		pairs[1].source.array = &array;
	} else {
		pairs[1].source.tensor = rig_count_on(rig.device, 2);
	}

	rig_occupy_gpus(0, STANDIN_MIB);
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, 2, NULL), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "cuda:1");
	ck_assert_floats(pairs[0].destination.tensor, 0, 0);

	rig_occupy_gpus(0, 0);
	ck_assert_ok(tcopy_copy_many(rig.client, pairs, 2, NULL));
	ck_assert_floats(pairs[1].destination.tensor, 0, 1);
	if (_i)
		rig_gpu_memory_free(array.data);
}
