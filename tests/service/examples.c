/* The examples do what they say. */
#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

HOST_TEST(the_consumer_prints_what_the_producer_left)
{
	ck_assert_str_eq(shell_ok("producer && consumer"), "0 1 2\n3 4 5\n");
}

HOST_TEST(every_frame_arrives_whole_though_a_camera_is_killed)
{
	ck_assert_str_eq(shell_ok("frames | cut -d' ' -f2,7 | paste -s"),
	                 "0 0\t1 1\t2 2\t3 3\t4 4\t5 5\t6 6\t7 7\t8 8\t9 9\n");
}

TEST(the_demo_runs_to_its_end)
{
	const char *out = shell_ok("demo .");

	ck_assert_contains(out, rig.on_gpu ? "in use on cuda:0" : "in use on cpu");
	ck_assert_contains(out, "All 1536000 values are right");
	ck_assert_contains(out, "SIGKILL: 0.0 MiB in use");
}
