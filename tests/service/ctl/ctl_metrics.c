/* tcopyctl metrics. */
#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

static void work_and_fail(void)
{
	rig_publish(rig.client, "a \"quoted\\\" é",
	            rig_create_on(rig.client, "cpu", TCOPY_UINT8, SHAPE(1000), NULL));
	for (int i = 0; i < 3; i++)
		ck_assert_int_eq(tcopy_unpublish(rig.client, "absent"), TCOPY_ERROR_NOT_FOUND);
}

TEST(metrics_count_bytes_objects_requests_errors_and_time)
{
	static const char *const lines[] = {
		"\ntcopy_used_bytes{device=\"cpu\"} 1000\n",
		"\ntcopy_reserved_bytes{device=\"cpu\"} 2097152\n",
		"\ntcopy_names 1\n",
		"\ntcopy_name_bytes{name=\"a \\\"quoted\\\\\\\" é\"} 1000\n",
		"\ntcopy_clients 2\n",
		"\ntcopy_requests_total{request=\"unpublish\"} 3\n",
		"\ntcopy_errors_total{request=\"unpublish\",error=\"not_found\"} 3\n",
		"\ntcopy_request_duration_seconds_bucket{request=\"create\",le=\"+Inf\"} 1\n",
		"\ntcopy_request_duration_seconds_count{request=\"unpublish\"} 3\n",
	};
	const char *out;

	work_and_fail();
	out = shell_ok("tcopyctl metrics");
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		ck_assert_msg(strstr(out, lines[i]), "the metrics lack %s", lines[i]);
}

TEST_LOOP(promtool_finds_no_fault_in_the_metrics, is_on_path("promtool"))
{
	work_and_fail();
	shell_ok("tcopyctl metrics >metrics && promtool check metrics <metrics");
}
