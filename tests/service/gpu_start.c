/* A GPU starts at its first use. One that cannot harms neither other devices nor its names. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define STANDIN_MIB 8192
/* Only what hangs waits this long, and what does not must never take it. */
#define SHORT_TIMEOUT "3"
/* Memory that is shared by IPC handle does not survive the daemon. */
#define RESTART_TEST(name) TEST_LOOP(name, rig_has_standin() && !rig_shares_by_ipc())

/* A line for each context that any process has made: its physical GPU. */
static const char *contexts(void)
{
	return shell_ok("touch contexts && cut -d' ' -f2 contexts");
}

static void restart_and_log_contexts(const char *const *arguments)
{
	setenv("STANDIN_CONTEXT_LOG", "contexts", 1);
	setenv("STANDIN_CONTEXT_MIB", "300", 1);
	rig_restart(arguments);
}

static tcopy_status try_to_create(const char *device)
{
	tcopy_create_options options = { .size = sizeof(options), .device = device };
	tcopy_tensor tensor;

	return tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor);
}

STANDIN_TEST(a_daemon_that_serves_only_host_tensors_makes_no_context)
{
	tcopy_tensor pinned;

	restart_and_log_contexts(ARGUMENTS("--cuda-sharing", "auto", "--supervise"));
	pinned = rig_create_pinned(TCOPY_FLOAT32, SHAPE(MIB));
	ck_assert_ok(tcopy_copy(rig.client, pinned, rig_count_on("cpu", MIB), NULL));
	rig_publish(rig.client, "a", pinned);
	rig_crash();
	ck_assert_floats(rig_view(rig.client, rig_open(rig.client, "a", false), SHAPE(2), NULL, 1),
	                 1, 2);
	shell_ok("tcopyctl devices && tcopyctl metrics && tcopyctl ls a");
	ck_assert_str_eq(contexts(), "");
}

STANDIN_TEST(only_the_gpu_that_is_used_starts_and_only_once)
{
	restart_and_log_contexts(ARGUMENTS("--cuda-sharing", "auto"));
	for (int i = 0; i < 2; i++)
		ck_assert_floats(rig_count_on(rig.second_gpu, 2), 0, 1);
	/* The sharing test's two helpers, and the daemon. */
	ck_assert_str_eq(contexts(), "1\n1\n1\n");
}

STANDIN_TEST(memory_that_was_to_be_pinned_is_once_a_gpu_copies_it)
{
	tcopy_tensor pinned, there;

	setenv("STANDIN_COUNTS", "counts", 1);
	rig_restart(NULL);
	unsetenv("STANDIN_COUNTS");
	pinned = rig_create_pinned(TCOPY_FLOAT32, SHAPE(2));
	rig_write(rig.client, pinned, (float[]){ 3, 4 });
	there = rig_create(rig.client, TCOPY_FLOAT32, SHAPE(2));
	for (int i = 0; i < 2; i++)
		ck_assert_ok(tcopy_copy(rig.client, there, pinned, NULL));
	ck_assert_str_eq(shell_ok("grep cuMemHostRegister counts"), "cuMemHostRegister 1\n");
	ck_assert_floats(there, 3, 4);
}

TEST_LOOP(a_full_gpu_is_named_and_starts_once_there_is_room, rig_has_standin() ? 2 : 0)
{
	rig_occupy_gpus(STANDIN_MIB - 100, 0);
	restart_and_log_contexts(
		ARGUMENTS("--log-level", "error", _i ? "--cuda-sharing=auto" : NULL));
	ck_assert_refused(try_to_create(rig.device), TCOPY_ERROR_OUT_OF_MEMORY, rig.device);
	ck_assert_contains(tcopy_last_error(), "cannot start");
	ck_assert_contains(tcopy_last_error(), "CUDA_ERROR_OUT_OF_MEMORY");
	ck_assert_floats(rig_count_on("cpu", 2), 0, 1);
	ck_assert_floats(rig_count_on(rig.second_gpu, 2), 0, 1);

	rig_occupy_gpus(0, 0);
	ck_assert_floats(rig_count_on(rig.device, 2), 0, 1);
}

STANDIN_TEST(a_gpu_that_fails_to_start_leaves_the_others_working_and_is_tried_again)
{
	setenv("STANDIN_FAIL", "cuModuleLoadData:1", 1);
	rig_restart(ARGUMENTS("--log-level", "error"));
	unsetenv("STANDIN_FAIL");
	ck_assert_refused(try_to_create(rig.device), TCOPY_ERROR_DEVICE, "cuModuleLoadData");
	ck_assert_floats(rig_count_on(rig.second_gpu, 2), 0, 1);
	ck_assert_floats(rig_count_on(rig.device, 2), 0, 1);
}

static void be_refused_by_a_hung_gpu(tcopy_client *client UNUSED)
{
	rig_resume();
	ck_assert_refused(try_to_create(rig.device), TCOPY_ERROR_DEVICE, "no context in 3 s");
	ck_assert_contains(tcopy_last_error(), rig.device);
}

STANDIN_TEST(a_gpu_that_hangs_as_it_starts_is_named_and_holds_up_nobody_else)
{
	pid_t child;

	setenv("STANDIN_COUNTS", "counts", 1);
	setenv("STANDIN_HANG", "cuDevicePrimaryCtxRetain:1", 1);
	rig_restart(ARGUMENTS("--trial-timeout", SHORT_TIMEOUT, "--log-level", "error"));
	unsetenv("STANDIN_HANG");
	unsetenv("STANDIN_COUNTS");
	child = rig_spawn(be_refused_by_a_hung_gpu);
	rig_await_checkpoint();
	ck_assert_soon(shell("grep cuDevicePrimaryCtxRetain counts")->status == 0);

	ck_assert_floats(rig_count_on("cpu", 2), 0, 1);
	ck_assert_floats(rig_count_on(rig.second_gpu, 2), 0, 1);
	rig_join(child);
	ck_assert_refused(try_to_create(rig.device), TCOPY_ERROR_DEVICE, "still at it");
}

STANDIN_TEST(a_driver_that_hangs_as_it_starts_leaves_the_host_served)
{
	const char *line =
		"export TCOPY_SOCKET=other; "
		"STANDIN_HANG=cuInit:1 tcopyd --trial-timeout 1 --memory-limit cpu=16M & "
		"until tcopyctl create a --shape 1 2>/dev/null; do sleep 0.1; done; "
		"tcopyctl create b --shape 1 --device cuda 2>&1; kill $!; wait $!";
	const struct outcome *outcome = shell("%s", line);

	ck_assert_contains(outcome->out, "the NVIDIA driver has not started in 2 s");
	ck_assert_int_eq(outcome->status, 0);
}

static tcopy_status try_to_read(tcopy_tensor tensor)
{
	tcopy_array array = rig_array((float[2]){ 0 }, TCOPY_FLOAT32, SHAPE(2));

	return tcopy_read(rig.client, &array, tensor, NULL);
}

RESTART_TEST(a_restart_on_a_full_gpu_keeps_its_names_and_serves_their_mappings)
{
	tcopy_tensor tensor;
	tcopy_mapping *mapping;

	rig_capture_log();
	rig_occupy_gpus(0, 0);
	restart_and_log_contexts(ARGUMENTS("--supervise"));
	rig_publish(rig.client, "gpu", rig_count_on(rig.device, 2));
	rig_publish(rig.client, "host", rig_count_on("cpu", 2));
	ck_assert_ok(
		tcopy_map(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(1)), &mapping));
	tcopy_unmap(mapping);
	tcopy_disconnect(rig.client);
	rig.client = rig_connect();

	rig_occupy_gpus(STANDIN_MIB - 100, 0);
	for (int i = 0; i < 4; i++) {
		rig_crash();
		tensor = rig_open(rig.client, "gpu", false);
		rig_check_mapped(rig.client, tensor, (float[]){ 0, 1 }, 8);
		ck_assert_refused(try_to_read(tensor), TCOPY_ERROR_OUT_OF_MEMORY, rig.device);
		ck_assert_floats(rig_open(rig.client, "host", false), 0, 1);
	}

	rig_occupy_gpus(0, 0);
	ck_assert_floats(tensor, 0, 1);
	ck_assert(!strstr(rig_log(), "dropped"));
}

RESTART_TEST(a_restart_makes_no_context_until_one_is_needed_and_repeats_no_sharing_test)
{
	restart_and_log_contexts(ARGUMENTS("--cuda-sharing", "auto", "--supervise"));
	rig_publish(rig.client, "gpu", rig_count_on(rig.device, 2));
	shell_ok("rm contexts");
	rig_crash();
	rig_open(rig.client, "gpu", false);
	ck_assert_str_eq(contexts(), "");

	ck_assert_floats(rig_open(rig.client, "gpu", false), 0, 1);
	ck_assert_floats(rig_count_on(rig.device, 2), 0, 1);
	ck_assert_str_eq(contexts(), "0\n");
}

/* Each pair is checked before its segments have their addresses, and runs after. */
RESTART_TEST(the_first_copies_after_a_restart_run_in_order_and_mind_their_overlaps)
{
	tcopy_tensor a, b;
	tcopy_pair pairs[2] = { 0 };

	rig_restart(ARGUMENTS("--supervise", "--log-level", "error"));
	rig_publish(rig.client, "a", rig_count_on(rig.device, 3 * MIB));
	rig_publish(rig.client, "b", rig_count_on(rig.device, 4));
	rig_crash();
	a = rig_open(rig.client, "a", true);
	b = rig_open(rig.client, "b", true);

	pairs[0].destination.tensor = b;
	pairs[0].source.tensor = rig_view(rig.client, a, SHAPE(4), NULL, 10);
	pairs[1].destination.tensor = rig_view(rig.client, b, SHAPE(2, 2), NULL, 0);
	pairs[1].source.tensor = rig_view(rig.client, b, SHAPE(2, 2), LIST(1, 2), 0);
	for (int i = 0; i < 2; i++)
		tcopy_fence_free(rig_copy_async(pairs[i], NULL));
	ck_assert_ok(tcopy_delete(rig.client, pairs[1].source.tensor));
	ck_assert_floats(b, 10, 12, 11, 13);
}

RESTART_TEST(names_on_a_hidden_gpu_stay_until_it_is_back)
{
	shell_ok("cp \"$(command -v tcopyd)\" real && ln -s real tcopyd");
	rig.program = "./tcopyd";
	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cuda:0=50%"));
	rig_publish(rig.client, "host", rig_count_on("cpu", 2));
	rig_publish(rig.client, "gpu", rig_count_on(rig.device, 2));
	rig_publish(rig.client, "unwanted", rig_count_on(rig.device, 3 * MIB));

	shell_ok("mv real new && printf '#!/bin/sh\\nCUDA_VISIBLE_DEVICES= exec ./new \"$@\"\\n' "
	         ">real && chmod +x real");
	for (int i = 0; i < 4; i++) {
		rig_crash();
		ck_assert_floats(rig_open(rig.client, "host", false), 0, 1);
		rig_check_mapped(rig.client, rig_open(rig.client, "gpu", false), (float[]){ 0, 1 },
		                 8);
		ck_assert_refused(try_to_read(rig_open(rig.client, "gpu", false)),
		                  TCOPY_ERROR_NOT_FOUND, rig.device);
	}
	ck_assert_contains(rig_log(), "ignoring --memory-limit 'cuda:0=50%'");
	ck_assert_contains(shell("tcopyctl doctor")->out, "are kept");
	ck_assert_contains(shell_ok("tcopyctl ls gpu"), "float32");
	ck_assert_ok(tcopy_unpublish(rig.client, "unwanted"));

	shell_ok("mv new real");
	rig_crash();
	ck_assert_int_eq(rig_status("names"), 2);
	ck_assert_floats(rig_open(rig.client, "gpu", false), 0, 1);
	rig.program = "tcopyd";
	rig_restart(NULL);
}

RESTART_TEST(a_batch_writes_nothing_if_a_later_pairs_gpu_cannot_start)
{
	tcopy_array ones = rig_array((float[]){ 1, 1 }, TCOPY_FLOAT32, SHAPE(2));
	tcopy_pair pairs[] = { { .source.array = &ones }, { .source.array = &ones } };

	rig_occupy_gpus(0, 0);
	restart_and_log_contexts(ARGUMENTS("--supervise", "--log-level", "error"));
	rig_publish(rig.client, "gpu", rig_count_on(rig.device, 2));
	rig_occupy_gpus(STANDIN_MIB, 0);
	rig_crash();
	pairs[0].destination.tensor = rig_count_on("cpu", 2);
	pairs[1].destination.tensor = rig_open(rig.client, "gpu", true);
	ck_assert_refused(tcopy_copy_many(rig.client, pairs, 2, NULL), TCOPY_ERROR_OUT_OF_MEMORY,
	                  "pair 1");
	ck_assert_floats(pairs[0].destination.tensor, 0, 1);
}

static void create_by_default(tcopy_client *client)
{
	ck_assert_int_eq(rig_describe(client, rig_create(client, TCOPY_UINT8, SHAPE(1))).sharing,
	                 TCOPY_SHARING_VMM);
}

RESTART_TEST(one_slow_sharing_test_does_not_cost_a_gpu_its_descriptors)
{
	pid_t child;

	setenv("STANDIN_CONTEXT_MS", "300", 1);
	rig_restart(ARGUMENTS("--cuda-sharing", "auto", "--trial-timeout", SHORT_TIMEOUT));
	child = rig_spawn(create_by_default);
	ck_assert_soon(
		shell("kill -STOP $(grep -ls '^PPid:.%d$' /proc/[0-9]*/status | cut -d/ -f3)",
	              rig.daemon)
			->status == 0);
	rig_join(child);
}
