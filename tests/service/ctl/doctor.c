/* tcopyctl doctor, and the daemon's test of the ways to share. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/service/ctl/ctl_support.h"
#include "tests/service/rig.h"

#define DOCTOR "tcopyctl doctor --json"
/* Only what hangs waits this long, and what does not must never take it. */
#define SHORT_TIMEOUT "3"

static json_t *report;

/* Runs a line that ends in doctor, and checks the report's form and its verdict. */
static const struct outcome *examine(const char *line, bool ok)
{
	const struct outcome *outcome = shell("%s", line);
	bool has_failure = false;
	json_t *checks;
	json_t *check;
	int said_ok;
	size_t i;

	ck_assert_msg(outcome->status == !ok, "status %d: %.3000s", outcome->status, outcome->out);
	json_decref(report);
	report = json_loads(outcome->out, 0, NULL);
	ck_assert_int_eq(json_unpack(report, "{sb so !}", "ok", &said_ok, "checks", &checks), 0);
	json_array_foreach(checks, i, check) {
		const char *name, *result, *detail;

		ck_assert_int_eq(json_unpack(check, "{ss ss ss !}", "name", &name, "result",
		                             &result, "detail", &detail),
		                 0);
		ck_assert(*detail);
		has_failure |= strcmp(result, "fail") == 0;
	}
	ck_assert(said_ok == ok && has_failure == !ok);
	return outcome;
}

static void expect(const char *name, const char *result, const char *part)
{
	json_t *check;
	size_t i;

	json_array_foreach(json_object_get(report, "checks"), i, check) {
		const char *found = json_string_value(json_object_get(check, "result"));
		const char *detail = json_string_value(json_object_get(check, "detail"));

		if (strcmp(json_string_value(json_object_get(check, "name")), name) == 0) {
			ck_assert_msg(strcmp(found, result) == 0 && strstr(detail, part),
			              "%s: expected %s with \"%s\", but got %s: %s", name, result,
			              part, found, detail);
			return;
		}
	}
	ck_abort_msg("there is no check %s", name);
}

/* Faults are planted in the way that the rig's configuration names, so each way gets its turn. */
static const struct way {
	const char *name, *check, *every_export, *every_import;
	tcopy_sharing sharing;
} ways[] = {
	{ "vmm", "cuda:0-vmm", "cuMemExportToShareableHandle:*", "cuMemImportFromShareableHandle:*",
	  TCOPY_SHARING_VMM },
	{ "ipc", "cuda:0-ipc", "cuIpcGetMemHandle:*", "cuIpcOpenMemHandle:*", TCOPY_SHARING_IPC },
};

static const struct way *this_way(void)
{
	const char *name = getenv("RIG");

	return &ways[name && strcmp(name, "ipc") == 0];
}

static const struct way *other_way(void)
{
	return &ways[this_way() == &ways[0]];
}

static void expect_default_to_work(const struct way *way)
{
	tcopy_tensor tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(5));

	ck_assert_int_eq(rig_describe(rig.client, tensor).sharing, way->sharing);
	rig_write(rig.client, tensor, "hello");
	rig_check_mapped(rig.client, tensor, "hello", 5);
}

static void expect_auto_to_avoid_this_way(const char *reason)
{
	tcopy_create_options options = { .size = sizeof(options),
		                         .device = rig.device,
		                         .sharing = this_way()->sharing };
	tcopy_tensor tensor;

	ck_assert_refused(tcopy_create(rig.client, TCOPY_UINT8, SHAPE(1), &options, &tensor),
	                  TCOPY_ERROR_DEVICE, reason);
	examine(DOCTOR, false);
	expect(this_way()->check, "fail", reason);
	expect(other_way()->check, "pass", rig.device);
	expect_default_to_work(other_way());
}

TEST(a_healthy_service_passes_and_is_left_as_it_was)
{
	examine(DOCTOR, true);
	expect("socket", "pass", "mode 0600");
	expect("protocol", "pass", "version 2");
	expect("descriptors", "pass", "limit");
	expect("daemon-descriptors", "pass", "the daemon uses");
	expect("memory", "pass", "cgroup");
	expect("host-round-trip", "pass", "both ways");
	if (rig.on_gpu) {
		expect("cuda-driver", "pass", "GPU");
		expect("daemon-cuda-driver", "pass", "GPU");
		expect(this_way()->check, "pass", rig.device);
	}
	ck_assert_int_eq(rig_status("storages"), 0);
	ck_assert_int_eq(rig_status("names"), 0);
	ck_assert_int_eq(scratch_count_files(), 0);
}

HOST_TEST(no_gpu_is_a_skip)
{
	setenv("CUDA_VISIBLE_DEVICES", "", 1);
	examine(DOCTOR, true);
	expect("cuda-driver", "skip", "no GPU");
	expect("daemon-cuda-driver", "skip", "no GPU");
	ck_assert_contains(shell_ok("tcopyctl doctor"), "\nskip  cuda-driver ");
	ctl_assert_fails("doctor --timeout 0", 2, "above 0");
}

HOST_TEST(with_no_daemon_there_is_still_a_report)
{
	examine(DOCTOR " --socket absent", false);
	expect("socket", "fail", "start tcopyd");
	expect("host-round-trip", "skip", "socket failed");
	expect("descriptors", "pass", "limit");
}

HOST_TEST(a_stopped_daemon_is_a_failed_check)
{
	kill(rig.daemon, SIGSTOP);
	examine("CUDA_VISIBLE_DEVICES= " DOCTOR " --timeout " SHORT_TIMEOUT, false);
	kill(rig.daemon, SIGCONT);
	expect("protocol", "fail", "may be stopped");
	expect("memory", "skip", "protocol failed");
}

HOST_TEST(unsafe_or_closed_permissions_fail)
{
	ck_assert_int_eq(chmod(rig.folder, 0777), 0);
	examine(DOCTOR, false);
	expect("socket", "fail", "any user can replace");
	ck_assert_int_eq(chmod(rig.folder, 0700), 0);

	if (geteuid() != 0) {
		ck_assert_int_eq(chmod(rig.socket, 0), 0);
		examine(DOCTOR, false);
		expect("socket", "fail", "--socket-mode");
		ck_assert_int_eq(chmod(rig.socket, 0600), 0);
	}
}

HOST_TEST(limits_that_are_too_low_or_too_high_fail)
{
	rig_restart(ARGUMENTS("--memory-limit", "cpu=1000T"));
	ck_assert_int_eq(prlimit(rig.daemon, RLIMIT_NOFILE, &(struct rlimit){ 50, 50 }, NULL), 0);
	examine("ulimit -n 40; CUDA_VISIBLE_DEVICES= " DOCTOR, false);
	expect("descriptors", "fail", "ulimit -n");
	expect("daemon-descriptors", "fail", "of 50");
	expect("memory", "fail", "--memory-limit cpu=");
}

HOST_TEST(an_unknown_check_is_refused)
{
	char *json;

	ck_assert_refused(tcopy_report_check(NULL, "pulse", &json), TCOPY_ERROR_NOT_FOUND,
	                  "'pulse'");
}

GPU_TEST(auto_takes_a_way_that_works_and_leaves_no_helper)
{
	tcopy_tensor tensor;

	rig_restart(ARGUMENTS("--cuda-sharing", "auto"));
	tensor = rig_create(rig.client, TCOPY_UINT8, SHAPE(1));
	ck_assert_str_eq(shell("grep -ls '^PPid:.%d$' /proc/[0-9]*/status", rig.daemon)->out, "");
	if (rig_has_standin())
		ck_assert_int_eq(rig_describe(rig.client, tensor).sharing, TCOPY_SHARING_VMM);
	rig_write(rig.client, tensor, "x");
	rig_check_mapped(rig.client, tensor, "x", 1);
}

STANDIN_TEST(auto_avoids_a_way_that_gives_zeros)
{
	setenv("STANDIN_ZEROS", this_way()->name, 1);
	ck_assert_contains(shell("tcopyctl run tcopyctl create a --shape 1 --device cuda")->err,
	                   " alone: sharing by ");
	rig_restart(ARGUMENTS("--cuda-sharing", "auto"));
	expect_auto_to_avoid_this_way("only zeros");
}

STANDIN_TEST(auto_avoids_a_way_whose_export_fails)
{
	setenv("STANDIN_FAIL", this_way()->every_export, 1);
	rig_restart(ARGUMENTS("--cuda-sharing", "auto"));
	expect_auto_to_avoid_this_way("CUDA_ERROR_UNKNOWN");
}

STANDIN_TEST(auto_avoids_a_way_that_hangs)
{
	setenv("STANDIN_HANG", this_way()->every_export, 1);
	rig_restart(ARGUMENTS("--cuda-sharing", "auto", "--trial-timeout", SHORT_TIMEOUT));
	expect_auto_to_avoid_this_way("hangs");
}

STANDIN_TEST(with_zeros_both_ways_only_host_tensors_work)
{
	const struct outcome *outcome;

	setenv("STANDIN_ZEROS", "all", 1);
	ck_assert_contains(examine("tcopyctl run " DOCTOR, false)->err, "GPU sharing is unusable");
	expect("cuda:0-vmm", "fail", "GPU sharing is unusable");
	expect("cuda:0-ipc", "fail", "GPU sharing is unusable");
	expect("host-round-trip", "pass", "both ways");

	outcome = shell("tcopyctl run tcopyctl create a --shape 1 --device %s 2>&1 | tail -1",
	                rig.device);
	ck_assert_contains(outcome->out, "tcopyctl: cannot ");
	ck_assert_contains(outcome->out, "GPU sharing is unusable");
}

STANDIN_TEST(an_explicit_way_is_trusted_but_doctor_finds_its_zeros)
{
	setenv("STANDIN_ZEROS", this_way()->name, 1);
	rig_restart(NULL);
	ck_assert_int_eq(
		rig_describe(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(1))).sharing,
		this_way()->sharing);
	examine(DOCTOR, false);
	expect(this_way()->check, "fail", "what the daemon wrote: it finds only zeros");
	expect(this_way()->check, "fail", "--cuda-sharing auto");
	expect(other_way()->check, "pass", "both ways");
}

STANDIN_TEST(a_hang_in_the_driver_fails_only_its_check)
{
	setenv("STANDIN_HANG", this_way()->every_import, 1);
	examine("CUDA_VISIBLE_DEVICES=0 " DOCTOR " --timeout " SHORT_TIMEOUT, false);
	expect(this_way()->check, "fail", "hangs");
	expect(other_way()->check, "pass", "both ways");
	expect("cuda:1-vmm", "skip", "CUDA_VISIBLE_DEVICES");
}

/* The stand-in aborts on a setting that it does not know. */
STANDIN_TEST(a_crash_in_the_driver_is_a_failed_check)
{
	examine("STANDIN_ORDER=crash " DOCTOR, false);
	expect("cuda-driver", "fail", "crashed");
	expect("cuda:0-vmm", "skip", "cuda-driver failed");
}

STANDIN_TEST(a_broken_driver_is_told_from_an_absent_one)
{
	examine("STANDIN_FAIL=cuInit:* tcopyctl run " DOCTOR, false);
	expect("cuda-driver", "fail", "cuInit failed");
	expect("daemon-cuda-driver", "fail", "cuInit failed");

	examine("CUDA_VISIBLE_DEVICES= " DOCTOR, false);
	expect("cuda-driver", "skip", "no GPU");
	expect("cuda:0-vmm", "fail", "--gpus all");
}
