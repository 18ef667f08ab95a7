/* A backend beside CUDA, which has none of the optional operations. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define MOCK_TEST(name) TEST_LOOP(name, rig_has_mock())

static void *map(tcopy_tensor tensor, tcopy_mapping **mapping)
{
	ck_assert_ok(tcopy_map(rig.client, tensor, mapping));
	return tcopy_mapping_data(*mapping);
}

MOCK_TEST(the_host_cannot_address_its_memory)
{
	tcopy_mapping *mapping;
	const volatile char *data = map(rig_count_on(rig.device, 2), &mapping);
	pid_t child = fork();
	int status;

	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		signal(SIGSEGV, SIG_DFL);
		close(STDERR_FILENO); /* a sanitizer would report the fault */
		_exit(*data);
	}
	ck_assert_int_eq(waitpid(child, &status, 0), child);
	ck_assert_msg(WIFSIGNALED(status), "the child ended with wait status %#x", status);
	tcopy_unmap(mapping);
}

MOCK_TEST(its_gpus_have_its_name_everywhere_and_load_no_other_driver)
{
	tcopy_create_options options = { .size = sizeof(options), .device = "mock:2" };
	char name[TCOPY_DEVICE_NAME_SIZE];
	tcopy_mapping *mapping;
	tcopy_tensor tensor;

	rig_restart(ARGUMENTS("--memory-limit", "MOCK:1=2M"));
	ck_assert_ok(tcopy_device_name(rig.client, rig.second_gpu, name));
	ck_assert_str_eq(name, "mock:1");
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor),
	                  TCOPY_ERROR_NOT_FOUND, "the last GPU of this process is mock:1");
	options.device = "mock:1";
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(3 * MIB), &options, &tensor),
	                  TCOPY_ERROR_OUT_OF_MEMORY, "on mock:1");
	options.device = "cuda";
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor),
	                  TCOPY_ERROR_NOT_FOUND, "no GPU of that kind");
	ck_assert_contains(shell_ok("tcopyctl metrics"), "{device=\"mock:1\"} 2097152\n");
	ck_assert_contains(shell_ok("tcopyctl create a --shape 1 --device mock:1; tcopyctl show a"),
	                   "mock:1");

	map(rig_count_on("mock:1", 2), &mapping);
	ck_assert(!rig_driver_is_loaded());
	ck_assert_ok(tcopy_locate(tcopy_mapping_data(mapping), name));
	ck_assert_str_eq(name, "mock:1");
	tcopy_unmap(mapping);
}

MOCK_TEST(an_array_on_the_wrong_device_is_refused)
{
	tcopy_tensor tensor = rig_count_on("cpu", 1);
	tcopy_array array = rig_array(rig_gpu_memory_new("abcd", 4), TCOPY_FLOAT32, SHAPE(1));

	ck_assert_refused(tcopy_write(rig.client, tensor, &array, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "said to be on cpu, but is on mock:0");
	array.device = "mock:1";
	ck_assert_refused(tcopy_write(rig.client, tensor, &array, NULL),
	                  TCOPY_ERROR_INVALID_ARGUMENT, "said to be on mock:1, but is on mock:0");
	rig_gpu_memory_free(array.data);
}

MOCK_TEST(what_it_lacks_is_refused)
{
	tcopy_create_options by_ipc = { .size = sizeof(by_ipc),
		                        .device = rig.device,
		                        .sharing = TCOPY_SHARING_IPC };
	tcopy_array array = rig_array(rig_gpu_memory_new("abcd", 4), TCOPY_UINT8, SHAPE(4));
	tcopy_tensor tensor = rig_count_on(rig.device, 2), host = rig_count_on("cpu", 2), made;
	void *streams[] = { TCOPY_STREAM_LEGACY, &array };
	unsigned char handle[TCOPY_IPC_HANDLE_SIZE];
	tcopy_fence *returned;
	uint64_t offset;

	array.device = rig.device;
	ck_assert_refused(tcopy_adopt(rig.client, &array, NULL, &made, &returned),
	                  TCOPY_ERROR_UNSUPPORTED, "on mock:0 cannot be shared in place");
	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &by_ipc, &made),
	                  TCOPY_ERROR_UNSUPPORTED, "cannot share memory by ipc");
	ck_assert_int_ne(tcopy_ipc_handle(rig.client, tensor, handle, &offset), TCOPY_OK);
	for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
		tcopy_copy_options options = { .size = sizeof(options), .stream = streams[i] };

		ck_assert_refused(tcopy_copy(rig.client, host, tensor, &options),
		                  TCOPY_ERROR_UNSUPPORTED, "a stream of a mock device");
		ck_assert_refused(tcopy_stream_wait(rig.client, rig.device, streams[i]),
		                  TCOPY_ERROR_UNSUPPORTED, "a stream of a mock device");
	}
	ck_assert_contains(shell("tcopyd --mock-sharing ipc")->err, "'ipc' is not auto or vmm");
	rig_gpu_memory_free(array.data);
}

MOCK_TEST(it_is_tested_before_its_first_use_and_by_doctor)
{
	const char *out;

	rig_capture_log();
	rig_restart(ARGUMENTS("--mock-sharing", "auto", "--log-level", "info"));
	ck_assert_floats(rig_count_on(rig.device, 2), 0, 1);
	ck_assert_contains(rig_log(), "mock:0 passed the test of each way to share, and uses vmm");

	out = shell_ok("CUDA_VISIBLE_DEVICES= tcopyctl doctor");
	ck_assert_contains(out, "\nskip  daemon-cuda-driver ");
	ck_assert_contains(out, "\npass  mock-driver ");
	ck_assert_contains(out, "\npass  daemon-mock-driver ");
	ck_assert_contains(out, "\npass  mock:1-vmm ");
	ck_assert(!strstr(out, "-ipc"));
}

MOCK_TEST(its_names_survive_a_crash)
{
	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	rig_publish(rig.client, "a", rig_count_on(rig.device, 2));
	rig_crash();
	rig_check_mapped(rig.client, rig_open(rig.client, "a", false), (float[]){ 0, 1 }, 8);
	ck_assert_floats(rig_open(rig.client, "a", false), 0, 1);
}

static void be_refused_a_mapping(tcopy_client *client)
{
	tcopy_tensor tensor = rig_open(client, "a", false);
	tcopy_mapping *mapping;

	ck_assert_refused(tcopy_map(client, tensor, &mapping), TCOPY_ERROR_UNSUPPORTED, "forked");
	ck_assert_floats(tensor, 0, 1);
}

MOCK_TEST(a_child_forked_after_its_driver_started_copies_but_cannot_map)
{
	tcopy_mapping *mapping;

	rig_publish(rig.client, "a", rig_count_on(rig.device, 2));
	map(rig_open(rig.client, "a", false), &mapping);
	rig_join(rig_fork(be_refused_a_mapping));
	tcopy_unmap(mapping);
}

/* Through more than all the staging slots, in the daemon and in this process. */
MOCK_TEST(copies_cross_between_two_backends)
{
	const int64_t count = 5 * MIB;
	tcopy_tensor source, on_cuda, back;
	tcopy_mapping *mapping;
	tcopy_array array;

	if (shell("test -e \"$STANDIN_DIR/libcuda.so.1\"")->status != 0)
		runner_skip("this build has no CUDA");
	rig.shows_cuda = true;
	rig_restart(ARGUMENTS("--cuda-sharing", "vmm"));
	source = rig_count_on(rig.device, count);
	on_cuda = rig_create_on(rig.client, "cuda:0", TCOPY_FLOAT64, 1, &count, NULL);
	back = rig_create_on(rig.client, "mock:1", TCOPY_FLOAT32, 1, &count, NULL);
	ck_assert_ok(tcopy_copy(rig.client, on_cuda, source, NULL));
	ck_assert_ok(tcopy_copy(rig.client, back, on_cuda, NULL));
	ck_assert_floats(rig_view(rig.client, back, SHAPE(2), LIST(count - 2), 1), 1, count - 1);

	array = rig_array(map(source, &mapping), TCOPY_FLOAT32, 1, &count);
	array.device = "mock:0";
	array.negate = true;
	ck_assert_ok(tcopy_write(rig.client, on_cuda, &array, NULL));
	array.negate = false;
	ck_assert_ok(tcopy_read(rig.client, &array, on_cuda,
	                        &(tcopy_copy_options){ .size = sizeof(tcopy_copy_options),
	                                               .stream = TCOPY_STREAM_LEGACY }));
	ck_assert_floats(rig_view(rig.client, source, SHAPE(2), LIST(count - 2), 1), -1, 1 - count);
	tcopy_unmap(mapping);
}

HOST_TEST(the_installed_programs_have_no_mock)
{
	ctl_assert_fails("create a --shape 1 --device mock", 1, "unknown device 'mock'");
	ck_assert_contains(shell("tcopyd --mock-sharing vmm")->err, "unknown option");
}
