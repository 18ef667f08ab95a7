/*
 * Runs the main job once for each allocation and each driver call of the client, and then of a
 * daemon's whole life, from restoring its names to its exit, with just that one failing.
 *
 * With $FAULTS_ALL set, allocations are failed on a GPU too, and no driver call is left out.
 */
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/faults/fault.h"
#include "tests/faults/job.h"
#include "tests/service/tiers/support.h"

enum victim {
	CLIENT,
	DAEMON,
	N_VICTIMS
};

static const char *const victim_names[] = { "client", "daemon" };

static struct {
	enum victim victim;
	struct fault *fault;
	char injector[4096];
	char name[128];         /* of the fault in hand */
	struct remains healthy; /* of a victim without a fault */
	int n_stored;           /* the supervisor's descriptors */
	int n_faults, n_errors;
} sweep;

#define check(condition) \
	ck_assert_msg(condition, "%s: not true: %s\n%.2000s", sweep.name, #condition, rig_log())

static bool log_has(const char *part)
{
	return strstr(rig_log(), part) != NULL;
}

static void publish_the_kept_name(void)
{
	tcopy_publish_options options = { .size = sizeof(options), .persistent = true };
	tcopy_entry entry = { TCOPY_LONE_KEY,
		              rig_count_on(rig_shares_by_ipc() ? "cpu" : rig.device, 3) };

	ck_assert_ok(tcopy_publish(rig.client, "kept", &entry, 1, &options, NULL));
	ck_assert_ok(tcopy_delete_all(rig.client));
}

static void set_up(enum victim victim)
{
	char program[2048] = "";
	tcopy_entry entry = { JOB_KEY, rig_count_on("cpu", JOB_COUNT) };

	ck_assert_ok(tcopy_save(rig.client, JOB_INPUT, &entry, 1, NULL));
	ck_assert_int_gt(readlink("/proc/self/exe", program, sizeof(program) - 1), 0);
	*strrchr(program, '/') = '\0';
	snprintf(sweep.injector, sizeof(sweep.injector), "%s/.libs/injector.so", program);
	sweep.victim = victim;
	sweep.fault = fault_map();
	ck_assert_ptr_nonnull(sweep.fault);

	setenv("CUDA_VISIBLE_DEVICES", "0", 1);
	setenv("ASAN_OPTIONS", "verify_asan_link_order=0", 1);
	setenv("LD_PRELOAD", sweep.injector, 1);
	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise", STATE));
	publish_the_kept_name();
	sweep.n_stored = rig_count_descriptors(rig.daemon);
}

/* The rig's client connects again only at its next request, so the victim does not see it. */
static void restart_daemon(bool as_victim)
{
	pid_t pid = (pid_t)rig_status("pid");

	sweep.fault->wants_victim = as_victim;
	kill(rig.daemon, SIGHUP);
	ck_assert_soon(kill(pid, 0) < 0 && !sweep.fault->wants_victim);
}

static enum job_status run_job(void)
{
	posix_spawn_file_actions_t actions;
	int status;
	pid_t pid;

	ck_assert_int_eq(mkdir(JOB_FOLDER, 0700), 0);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_APPEND, 0);
	ck_assert_int_eq(posix_spawnp(&pid, "faults-job", &actions, NULL,
	                              (char *const *)ARGUMENTS("faults-job", rig.device), environ),
	                 0);
	posix_spawn_file_actions_destroy(&actions);
	ck_assert_int_eq(waitpid(pid, &status, 0), pid);

	check(WIFEXITED(status));
	status = WEXITSTATUS(status);
	check(status == JOB_DONE || status == JOB_DONE_AT_SECOND_TRY || status == JOB_FAILED_TWICE);
	check(rmdir(JOB_FOLDER) == 0);
	return (enum job_status)status;
}

static bool has_a_token(void)
{
	char *text;
	bool has;

	ck_assert_ok(tcopy_report_clients(rig.client, &text));
	has = strstr(text, "\"tokens\": 1") != NULL;
	free(text);
	return has;
}

/* A token whose reply was lost holds its tensor until it expires. */
static bool holds_only_names(void)
{
	int64_t n_names = rig_status("names");
	int64_t n_extra = MAX(rig_status("storages"), rig_status("tensors")) - n_names;

	return rig_status("clients") == 1 && (n_extra == 0 || (n_extra == 1 && has_a_token()));
}

static void check_result(void)
{
	double found[JOB_COUNT];

	rig_read(rig.client, rig_open(rig.client, JOB_RESULT, false), found);
	for (int i = 0; i < JOB_COUNT; i++)
		check((int)found[i % JOB_COLUMNS * JOB_ROWS + i / JOB_COLUMNS] == i);
}

static void check_names_and_delete_the_jobs(enum job_status status)
{
	tcopy_bundle *kept;

	check(tcopy_open(rig.client, "kept", NULL, &kept) == TCOPY_OK);
	tcopy_bundle_close(kept);
	ck_assert_floats(rig_open(rig.client, "kept", false), 0, 1, 2);
	if (status != JOB_FAILED_TWICE && !(sweep.victim == DAEMON && rig_shares_by_ipc()))
		check_result();
	tcopy_unpublish(rig.client, JOB_RESULT);
	tcopy_unpublish(rig.client, JOB_MODEL);
	ck_assert_ok(tcopy_delete_all(rig.client));
	for (int64_t start_ms = now_ms(); !state_is_tidy(); usleep(1000))
		check(now_ms() - start_ms < 20000);
	ck_assert_soon(rig_count_descriptors(rig.daemon) == sweep.n_stored);
}

/* What the driver fails to take back, nobody can give back. That includes entering to do so. */
static bool failed_to_give_back(bool gave_error)
{
	static const char *const verbs[] = { "Close",  "Destroy", "Free",      "Release",
		                             "Unload", "Unmap",   "Unregister" };
	const char *call = sweep.fault->driver_call;

	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (strstr(call, verbs[i]))
			return true;
	return strstr(call, "cuCtxPushCurrent") && !gave_error;
}

/* Only a daemon that has not begun to serve may give up, and it does so with a message. */
static void check_the_victims_end(bool gave_error)
{
	const struct remains *remains = &sweep.fault->remains;
	bool gave_up = log_has("exited with status 1 before it was ready");

	check(!log_has("was ended by") && !log_has("Sanitizer") && !log_has("runtime error"));
	check(gave_up || !log_has("exited with"));
	check(sweep.fault->has_exited);
	if (sweep.n_faults == 0)
		sweep.healthy = *remains;
	/* libevent ends the process by itself if it has no memory to start. */
	if (failed_to_give_back(gave_error) || (gave_up && log_has("[err]")))
		return;

	check(!log_has("leaked"));
	check(remains->n_blocks <= sweep.healthy.n_blocks);
	check(gave_up || remains->n_descriptors <= sweep.healthy.n_descriptors);
	check(remains->n_segments == 0);
}

static enum job_status suffer(const struct fault *fault, const char *what)
{
	enum job_status status;
	bool gave_error;

	snprintf(sweep.name, sizeof(sweep.name), "the %s's %s", victim_names[sweep.victim], what);
	ck_assert_int_eq(truncate("log", 0), 0);
	memcpy(sweep.fault, fault, sizeof(*fault));
	if (sweep.victim == DAEMON)
		restart_daemon(true);
	else
		sweep.fault->wants_victim = true;

	status = run_job();
	sweep.fault->allocation = 0;
	tcopy_unpublish(rig.client, JOB_TIERED);
	for (int64_t start_ms = now_ms(); !holds_only_names(); usleep(1000))
		check(now_ms() - start_ms < 20000);
	if ((sweep.victim == DAEMON && !sweep.fault->has_exited) || has_a_token())
		restart_daemon(false);

	gave_error = status != JOB_DONE || log_has("before it was ready");
	check_the_victims_end(gave_error);
	check_names_and_delete_the_jobs(status);
	sweep.n_faults++;
	sweep.n_errors += gave_error;
	return status;
}

/* A run with no fault is the measure for the others. */
static void measure_health(void)
{
	check(suffer(&(struct fault){ 0 }, "healthy run") == JOB_DONE);
}

static void finish(const char *what)
{
	printf("%s, on %s: failed %d %s, and %d gave an error\n", victim_names[sweep.victim],
	       rig.device_name, sweep.n_faults - 1, what, sweep.n_errors);
	fflush(stdout);
	ck_assert_int_gt(sweep.n_errors, sweep.n_faults / 4);
}

TEST_LOOP(without_a_fault_the_job_succeeds, N_VICTIMS)
{
	set_up((enum victim)_i);
	measure_health();
}

static bool is_thorough(void)
{
	return getenv("FAULTS_ALL") != NULL;
}

TEST_LOOP(each_allocation_fails_cleanly,
          CAN_FAIL_ALLOCATIONS && (!rig_has_gpu() || is_thorough()) ? N_VICTIMS : 0)
{
	int64_t n = 0;

	set_up((enum victim)_i);
	measure_health();
	while (n++ <= sweep.fault->n_allocations) {
		char what[64];

		snprintf(what, sizeof(what), "allocation %" PRId64, n);
		/* A process tries to start its GPUs only once. */
		check(suffer(&(struct fault){ .allocation = n }, what) != JOB_FAILED_TWICE ||
		      rig.on_gpu);
	}
	finish("allocations");
}

TEST_LOOP(a_supervisor_without_memory_loses_no_publish, CAN_FAIL_ALLOCATIONS && !rig_has_gpu())
{
	int64_t n = 0;
	int n_refused = 0;

	set_up(CLIENT);
	sweep.fault->wants_victim = true;
	rig_restart(ARGUMENTS("--supervise", STATE));
	publish_the_kept_name();
	do {
		tcopy_entry entry = { TCOPY_LONE_KEY, { 0 } };
		bool is_published;

		/* A restored segment gives out no ranges, so the tensor needs a new one. */
		restart_daemon(false);
		entry.tensor = rig_count_on("cpu", 2);
		sweep.fault->allocation = sweep.fault->n_allocations + ++n;
		is_published = tcopy_publish(rig.client, "new", &entry, 1, NULL, NULL) == TCOPY_OK;
		n_refused += !is_published;
		rig_crash();
		ck_assert_floats(rig_open(rig.client, "kept", false), 0, 1, 2);
		if (is_published)
			ck_assert_floats(rig_open(rig.client, "new", false), 0, 1);
	} while (atomic_exchange(&sweep.fault->allocation, 0) <= sweep.fault->n_allocations);
	ck_assert_int_gt(n_refused, 0);
}

TEST_LOOP(a_gpu_that_keeps_failing_costs_only_its_own_copies,
          rig_has_standin() && !rig_shares_by_ipc())
{
	tcopy_array array = rig_array((float[3]){ 0 }, TCOPY_FLOAT32, SHAPE(3));

	setenv("STANDIN_FAIL", "cuMemImportFromShareableHandle:*", 1);
	set_up(DAEMON);
	rig_publish(rig.client, "host", rig_count_on("cpu", 2));
	rig_crash();
	ck_assert_floats(rig_open(rig.client, "host", false), 0, 1);
	ck_assert_refused(tcopy_read(rig.client, &array, rig_open(rig.client, "kept", false), NULL),
	                  TCOPY_ERROR_DEVICE, "cuMemImportFromShareableHandle failed");
	ck_assert_int_eq(rig_status("names"), 2);
}

TEST_LOOP(each_driver_call_fails_cleanly, rig_has_standin() ? N_VICTIMS : 0)
{
	char line[128];
	FILE *counts;

	set_up((enum victim)_i);
	measure_health();
	ck_assert_int_eq(rename("counts", "healthy-counts"), 0);
	counts = fopen("healthy-counts", "re");
	while (fgets(line, sizeof(line), counts)) {
		char *rest = line;
		const char *call = strsep(&rest, " ");
		long n_calls = strncmp(call, "cu", 2) == 0 ? strtol(rest, NULL, 10) : 0;
		/*
		 * One loop looks up every kernel, so its first and last turns stand for the
		 * rest.
		 */
		long step = strcmp(call, "cuModuleGetFunction") == 0 && !is_thorough()
		                    ? MAX(n_calls - 1, 1)
		                    : 1;

		/* It can fail only for a wrong argument, and is made around every other call. */
		if (strcmp(call, "cuThreadExchangeStreamCaptureMode") == 0)
			continue;

		for (long n = 1; n <= n_calls; n += step) {
			struct fault fault = { 0 };

			snprintf(fault.driver_call, sizeof(fault.driver_call), "%.48s:%ld", call,
			         n);
			suffer(&fault, fault.driver_call);
		}
	}
	fclose(counts);
	finish("driver calls");
}
