/* From a GPU to the host, and back. */
#include <stdlib.h>

#include "tests/service/tiers/support.h"

/* The GPU has room for one model, and the host for two beside the staging of a put. */
static void restart(bool has_folder)
{
	rig_restart(ARGUMENTS("--supervise", "--memory-limit", "cpu=70M", "--memory-limit",
	                      rig_limit("28M"), has_folder ? "--state-dir" : NULL, "state"));
}

GPU_TEST(a_name_goes_to_the_host_and_comes_home)
{
	restart(false);
	model_publish("a", 1, .evict = TCOPY_EVICT_SPILL);
	model_publish("b", 2, .evict = TCOPY_EVICT_CACHE);
	for (int i = 0; i < 4; i++) {
		ck_assert_str_eq(tier_of(i % 2 ? "b" : "a"), "cpu");
		model_check(rig.client, i % 2 ? "b" : "a", 1 + (uint64_t)i % 2);
		ck_assert_int_eq(rig_bytes_used(), N_WEIGHTS * WEIGHT_BYTES);
	}
	ck_assert_int_eq(metric("tcopy_moves_total{to=\"cpu\"}"), 5);
	ck_assert_int_eq(metric("tcopy_moves_total{to=\"home\"}"), 4);
}

GPU_TEST(the_longest_idle_leaves_the_host_for_one_that_comes_down)
{
	static const char *const names[] = { "a", "b", "c", "d" };

	restart(true);
	for (int i = 0; i < 4; i++)
		model_publish(names[i], (uint64_t)i, .evict = TCOPY_EVICT_SPILL);
	ck_assert_str_eq(tier_of("a"), "disk");
	ck_assert_str_eq(tier_of("c"), "cpu");
	for (int i = 0; i < 8; i++)
		model_check(rig.client, names[i % 4], (uint64_t)i % 4);
}

GPU_TEST(a_name_on_the_host_knows_its_home_after_a_restart)
{
	restart(false);
	model_publish("a", 1, .mode = 0640);
	ck_assert_ok(evict_to("a", "CPU"));
	ck_assert_soon(rig_bytes_used() == 0);
	rig_crash();
	ck_assert_soon(tcopy_prefetch(rig.client, "a") == TCOPY_OK);
	model_check(rig.client, "a", 1);
}

GPU_TEST(a_write_on_the_gpu_reaches_the_disk_through_the_host)
{
	tcopy_bundle *bundle;

	restart(true);
	model_publish("a", 1, .persistent = true);
	weight_write("a", 3, 5);
	ck_assert_ok(evict_to("a", "cpu"));
	ck_assert_ok(evict_to("a", "disk"));
	reboot(ARGUMENTS(STATE));
	bundle = open_name(rig.client, "a", false);
	weight_check(rig.client, bundle, 2, 1);
	weight_check(rig.client, bundle, 3, 5);
	tcopy_bundle_close(bundle);
}

/* With no limit, it is the driver that refuses. */
STANDIN_TEST(a_gpu_that_other_programs_fill_evicts_too)
{
	int total_mib;

	rig_occupy_gpus(0, 0);
	rig_restart(NULL);
	total_mib = (int)(rig_device_status("cuda:0", "bytes_total") / MIB);
	model_publish("a", 1, .evict = TCOPY_EVICT_CACHE);
	rig_occupy_gpus(total_mib - 160, 0);
	for (char name[] = "b"; strcmp(tier_of("a"), "cuda:0") == 0; name[0]++)
		model_publish(name, 2);
	rig_occupy_gpus(0, 0);
	ck_assert_str_eq(tier_of("a"), "cpu");
	model_check(rig.client, "a", 1);
}

/* Nothing tells the new daemon whether the old one's writer is still there. */
TEST_LOOP(after_a_restart_only_what_had_no_writer_is_evicted,
          rig_has_gpu() && !rig_shares_by_ipc() ? 2 : 0)
{
	tcopy_bundle *bundle;
	bool has_writer = _i;

	restart(false);
	model_publish("a", 1, .evict = TCOPY_EVICT_SPILL);
	ck_assert_ok(evict_to("a", "cpu"));
	bundle = open_name(rig.client, "a", has_writer);
	rig_crash();
	tcopy_bundle_close(bundle);
	ck_assert_soon(try_open(rig.client, "a") == TCOPY_OK);

	ck_assert_int_eq(model_try(rig.client, (struct model){ "b", .seed = 2 }),
	                 has_writer ? TCOPY_ERROR_OUT_OF_MEMORY : TCOPY_OK);
	ck_assert_ok(evict_to("a", "cpu"));
	if (!has_writer)
		ck_assert_ok(tcopy_unpublish(rig.client, "b"));
	model_check(rig.client, "a", 1);
}

STANDIN_TEST(a_name_whose_gpu_is_gone_comes_back_on_the_one_with_its_number)
{
	restart(true);
	model_publish("a", 1, .persistent = true);
	setenv("CUDA_VISIBLE_DEVICES", "1", 1);
	reboot(ARGUMENTS(STATE));
	unsetenv("CUDA_VISIBLE_DEVICES");
	model_check(rig.client, "a", 1);
}
