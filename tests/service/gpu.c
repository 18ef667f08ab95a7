/* What is particular to GPUs: the driver, ordinals and IPC handles. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/wire.h"
#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define N_SMALL 5000

static uint64_t count_imports(void)
{
	return rig_driver_count("cuIpcOpenMemHandle") +
	       rig_driver_count("cuMemImportFromShareableHandle");
}

static void map_all_small(tcopy_client *client)
{
	const tcopy_entry *entries;
	tcopy_bundle *bundle;
	size_t n_entries;

	ck_assert_ok(tcopy_open(client, "m", NULL, &bundle));
	entries = tcopy_bundle_entries(bundle, &n_entries);
	ck_assert_uint_eq(n_entries, N_SMALL);
	for (int32_t i = 0; i < N_SMALL; i++)
		rig_check_mapped(client, entries[i].tensor, &i, sizeof(i));
	tcopy_bundle_close(bundle);

	if (rig_has_standin())
		ck_assert(count_imports() >= 1 && count_imports() <= 16);
}

GPU_TEST(five_thousand_small_tensors_take_few_imports)
{
	static tcopy_entry entries[N_SMALL];
	static char keys[N_SMALL][12];

	for (int32_t i = 0; i < N_SMALL; i++) {
		snprintf(keys[i], sizeof(keys[i]), "%d", i);
		entries[i] = (tcopy_entry){ keys[i],
			                    rig_create(rig.client, TCOPY_INT32, SHAPE(1024)) };
		rig_write(rig.client, entries[i].tensor, (int32_t[1024]){ i });
	}
	ck_assert_ok(tcopy_publish(rig.client, "m", entries, N_SMALL, NULL, NULL));
	ck_assert_int_le(rig_device_status("cuda:0", "segments"), 16);
	rig_join(rig_spawn(map_all_small));
}

STANDIN_TEST(ordinals_are_each_processs_own_and_a_hidden_gpu_is_named)
{
	tcopy_tensor hidden = rig_create(rig.client, TCOPY_UINT8, SHAPE(3));
	char name[TCOPY_DEVICE_NAME_SIZE];
	tcopy_mapping *mapping;
	tcopy_tensor visible;

	setenv("CUDA_VISIBLE_DEVICES", "1", 1);
	visible = rig_create_on(rig.client, "cuda:0", TCOPY_UINT8, SHAPE(5), NULL);
	ck_assert_int_eq(rig_device_status("cuda:1", "bytes_used"), 5);
	ck_assert_ok(tcopy_device_name(rig.client, rig_describe(rig.client, visible).device, name));
	ck_assert_str_eq(name, "cuda:0");
	rig_write(rig.client, visible, "hello");
	rig_check_mapped(rig.client, visible, "hello", 5);

	ck_assert_refused(tcopy_map(rig.client, hidden, &mapping), TCOPY_ERROR_NOT_FOUND,
	                  rig.device);
	ck_assert_refused(tcopy_device_name(rig.client, rig.device, name), TCOPY_ERROR_NOT_FOUND,
	                  rig.device);
}

GPU_TEST(creating_copying_and_saving_never_load_the_driver)
{
	tcopy_tensor source = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	tcopy_entry entry = { "w", rig_create(rig.client, TCOPY_BFLOAT16, SHAPE(2)) };
	tcopy_mapping *mapping;

	rig_write(rig.client, source, (float[]){ 1, -2 });
	ck_assert_ok(tcopy_copy(rig.client, entry.tensor, source, NULL));
	ck_assert_ok(tcopy_save(rig.client, "w.safetensors", &entry, 1, NULL));
	file_assert_tensor(file_read("w.safetensors"), "w", "BF16 [2]",
	                   (uint16_t[]){ 0x3f80, 0xc000 }, 4);
	ck_assert(!rig_driver_is_loaded());

	ck_assert_ok(tcopy_map(rig.client, source, &mapping));
	ck_assert(rig_driver_is_loaded());
	tcopy_unmap(mapping);
}

GPU_TEST(a_program_without_libtcopy_opens_an_ipc_handle)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = rig.device,
		                         .sharing = TCOPY_SHARING_IPC };
	char hex[2 * TCOPY_IPC_HANDLE_SIZE + 1];
	unsigned char handle[TCOPY_IPC_HANDLE_SIZE];
	tcopy_tensor tensor;
	uint64_t offset;
	char text[11];

	rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(11), &options, &tensor));
	ck_assert_int_eq(rig_device_status("cuda:0", "segments"), 2);
	rig_write(rig.client, tensor, "hello world");
	ck_assert_ok(tcopy_ipc_handle(rig.client, rig_view(rig.client, tensor, SHAPE(5), NULL, 6),
	                              handle, &offset));
	ck_assert_uint_eq(offset, 6);

	for (size_t i = 0; i < sizeof(handle); i++)
		sprintf(hex + 2 * i, "%02x", handle[i]);
	ck_assert_str_eq(shell_ok("ipc-exchange %s 6 there", hex), "world");
	rig_read(rig.client, tensor, text);
	ck_assert_bytes(text, "hello there", 11);

	ck_assert_refused(
		tcopy_ipc_handle(rig.client,
	                         rig_create_on(rig.client, "cpu", TCOPY_UINT8, SHAPE(1), NULL),
	                         handle, &offset),
		TCOPY_ERROR_UNSUPPORTED, "sharing ipc");
}

GPU_TEST(an_ipc_segment_is_freed_only_after_its_importer_has_closed_it)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = rig.device,
		                         .sharing = TCOPY_SHARING_IPC };
	tcopy_tensor tensor;

	ck_assert_ok(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor));
	rig_check_mapped(rig.client, tensor, "", 1);
	ck_assert_ok(tcopy_delete(rig.client, tensor));
	ck_assert_soon(rig_bytes_reserved() == 0);
}

STANDIN_TEST(a_gpu_that_others_have_filled_names_the_sizes)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor tensor;

	setenv("STANDIN_MEMORY_MIB", "80", 1);
	rig_restart(ARGUMENTS("--memory-limit", "cuda=1G"));
	ck_assert_ok(
		tcopy_delete(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(30 * MIB))));
	rig_create(rig.client, TCOPY_UINT8, SHAPE(60 * MIB));
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(10 * MIB), &options, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY,
	                  "needs 10.0 MiB, with 4.0 MiB of 80.0 MiB free");
	ck_assert_soon(rig_bytes_reserved() == 60 * MIB);
}

STANDIN_TEST(copies_to_and_from_a_full_gpu_need_no_more_of_its_memory)
{
	tcopy_create_options options = { .size = sizeof(options), .device = rig.device };
	tcopy_tensor filler;
	tcopy_tensor there;
	tcopy_tensor here;

	setenv("STANDIN_MEMORY_MIB", "64", 1);
	rig_restart(NULL);
	there = rig_create(rig.client, TCOPY_UINT8, SHAPE(20 * MIB));
	while (tcopy_create(rig.client, TCOPY_UINT8, SHAPE(2 * MIB), &options, &filler) == TCOPY_OK)
		;
	ck_assert_contains(tcopy_last_error(), "with 0 B of 64.0 MiB free");

	here = rig_create_on(rig.client, "cpu", TCOPY_UINT8, SHAPE(20 * MIB), NULL);
	rig_write(rig.client, rig_view(rig.client, here, SHAPE(1), NULL, 20 * MIB - 1), "x");
	ck_assert_ok(tcopy_copy(rig.client, there, here, NULL));
	ck_assert_ok(tcopy_copy(rig.client, here, there, NULL));
	rig_check_mapped(rig.client, rig_view(rig.client, there, SHAPE(1), NULL, 20 * MIB - 1), "x",
	                 1);
}

STANDIN_TEST(a_fatal_error_is_reported_and_ends_the_daemon)
{
	tcopy_tensor tensor;
	int status;

	setenv("STANDIN_STICKY", "cuLaunchKernel:1", 1);
	rig_restart(NULL);
	unsetenv("STANDIN_STICKY");
	tensor = rig_create(rig.client, TCOPY_FLOAT16, SHAPE(9));
	ck_assert_refused(tcopy_copy(rig.client, tensor,
	                             rig_create(rig.client, TCOPY_FLOAT32, SHAPE(9)), NULL),
	                  TCOPY_ERROR_DEVICE, "CUDA_ERROR_ILLEGAL_ADDRESS");
	ck_assert_int_eq(waitpid(rig.daemon, &status, 0), rig.daemon);
	ck_assert(WIFEXITED(status) && WEXITSTATUS(status) != 0);
	rig.daemon = 0;
	rig_restart(NULL);
}

static void fail_second_launch(void)
{
	setenv("STANDIN_FAIL", "cuLaunchKernel:2", 1);
	rig_restart(NULL);
	unsetenv("STANDIN_FAIL");
}

/* Work that was left in the daemon's stream would run with its next, over what is poked here. */
static void check_nothing_is_running(tcopy_tensor floats)
{
	tcopy_mapping *mapping;

	ck_assert_ok(tcopy_map(rig.client, floats, &mapping));
	rig_poke(tcopy_mapping_data(mapping), (float[]){ 7, 7, 7, 7 }, 16);
	tcopy_unmap(mapping);
	ck_assert_floats(floats, 7, 7, 7, 7);
}

STANDIN_TEST(a_batch_that_fails_part_way_leaves_nothing_running)
{
	tcopy_pair pairs[2] = { 0 };

	fail_second_launch();
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		pairs[i].destination.tensor = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(4));
		pairs[i].source.tensor = rig_create(rig.client, TCOPY_INT8, SHAPE(4));
	}
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, 2, NULL), TCOPY_ERROR_DEVICE,
	                  "cuLaunchKernel");
	check_nothing_is_running(pairs[0].destination.tensor);
}

STANDIN_TEST(a_put_that_fails_part_way_leaves_nothing_running)
{
	tcopy_create_options reuse = { .size = sizeof(reuse), .uninitialised = true };
	tcopy_put_options options = { .size = sizeof(options), .device = rig.device };
	static char bytes[64][SMALL_WRITE_MAX_BYTES];
	const int64_t n_bytes = sizeof(*bytes);
	tcopy_operand inputs[ARRAY_SIZE(bytes)] = { 0 };
	tcopy_tensor tensors[ARRAY_SIZE(bytes)];
	tcopy_array arrays[ARRAY_SIZE(bytes)];

	fail_second_launch();
	for (size_t i = 0; i < ARRAY_SIZE(bytes); i++) {
		arrays[i] = rig_array(bytes[i], TCOPY_UINT8, 1, &n_bytes);
		inputs[i].array = &arrays[i];
	}
	ck_assert_refused(tcopy_put(rig.client, inputs, ARRAY_SIZE(inputs), &options, tensors),
	                  TCOPY_ERROR_DEVICE, "cuLaunchKernel");
	reuse.device = rig.device;
	ck_assert_ok(tcopy_create(rig.client, TCOPY_FLOAT32, SHAPE(4), &reuse, tensors));
	check_nothing_is_running(*tensors);
}
