/*
 * bundle-bench TCOPYD: what a large bundle costs its reader, the daemon, and another client. It
 * exits 1 if a target is missed.
 */
#include <err.h>
#include <glob.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/support.h"

#define N_HUGE 1000000
#define N_ROUNDS 7
#define KEY_FORMAT "model.layers.%07zu.weight"
#define KEY_BYTES 27

static char folder[] = "/tmp/tcopy-bench-XXXXXX";
static tcopy_client *client;
static pid_t supervisor;
static _Atomic int64_t *worst_ns; /* of the other client, since the last report */

static void connect_client(void)
{
	check(tcopy_connect(&(tcopy_connect_options){ .size = sizeof(tcopy_connect_options),
	                                              .timeout_ms = 20000 },
	                    &client));
}

static pid_t start_child(void)
{
	pid_t pid = fork();

	if (pid == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

static long long read_status(const char *field)
{
	long long value;
	char *json;

	check(tcopy_report_status(client, &json));
	value = strtoll(strchr(strstr(json, field), ':') + 1, NULL, 10);
	free(json);
	return value;
}

/* One small request every half millisecond. A restart counts as one wait. */
static _Noreturn void be_the_other_client(void)
{
	for (connect_client();; usleep(500)) {
		int64_t start_ns = now_ns();
		tcopy_tensor tensor;

		while (tcopy_create(client, TCOPY_UINT8, 1, &(int64_t){ 0 }, NULL, &tensor) !=
		       TCOPY_OK)
			;
		tcopy_delete(client, tensor);
		*worst_ns = MAX(*worst_ns, now_ns() - start_ns);
	}
}

static void report_worst_wait(const char *when, double target_ms)
{
	char what[96];

	/* The daemon's chores go on after the call has returned. */
	sleep(1);
	snprintf(what, sizeof(what), "another client's worst wait, %s", when);
	report(what, (double)atomic_exchange(worst_ns, 0) / 1e6, "ms", target_ms);
}

/* Each tensor is float32[4, 4], with a storage of its own. The caller deletes them. */
static void publish(const char *name, size_t count)
{
	static const int64_t shape[] = { 4, 4 };
	tcopy_operand *inputs = calloc(count, sizeof(*inputs));
	tcopy_tensor *tensors = calloc(count, sizeof(*tensors));
	tcopy_entry *entries = calloc(count, sizeof(*entries));
	tcopy_array *arrays = calloc(count, sizeof(*arrays));
	float *values = calloc(count + 16, sizeof(*values));
	char *keys = calloc(count, 48);

	for (size_t i = 0; i < count; i++) {
		values[i] = (float)i;
		arrays[i] = (tcopy_array){ .size = sizeof(*arrays),
			                   .data = &values[i],
			                   .dtype = TCOPY_FLOAT32,
			                   .rank = 2,
			                   .shape = shape };
		inputs[i].array = &arrays[i];
		snprintf(keys + 48 * i, 48, KEY_FORMAT, i);
	}
	check(tcopy_put(client, inputs, count, NULL, tensors));
	for (size_t i = 0; i < count; i++)
		entries[i] = (tcopy_entry){ keys + 48 * i, tensors[i] };
	check(tcopy_publish(client, name, entries, count, NULL, NULL));
	free(inputs);
	free(tensors);
	free(entries);
	free(arrays);
	free(values);
	free(keys);
}

static void open_and_map(const char *name, size_t number)
{
	tcopy_mapping *mapping;
	tcopy_bundle *bundle;
	tcopy_tensor tensor;
	char key[48];

	snprintf(key, sizeof(key), KEY_FORMAT, number);
	check(tcopy_open(client, name, NULL, &bundle));
	check(tcopy_bundle_find(bundle, key, &tensor));
	check(tcopy_map(client, tensor, &mapping));
	if (*(const float *)tcopy_mapping_data(mapping) != (float)number)
		errx(2, "%s has the wrong value", key);
	tcopy_unmap(mapping);
	tcopy_bundle_close(bundle);
}

/* With a client that has mapped them before, and with a new one, as a worker that starts has. */
static void compare_opens(bool is_fresh)
{
	static const char *const names[] = { "300", "200000" };
	static struct samples samples[2];
	double us[2];

	samples[0].count = samples[1].count = 0;
	for (size_t i = 0; i < 2 * 100 * N_ROUNDS; i++) {
		size_t which = i / 100 % 2;

		if (is_fresh) {
			tcopy_disconnect(client);
			connect_client();
		}
		samples[which].start_ns = now_ns();
		open_and_map(names[which], i * 7919 % (which ? 200000 : 300));
		samples_add(&samples[which]);
	}
	for (size_t i = 0; i < 2; i++)
		us[i] = (double)samples_quantile_ns(&samples[i], 0.5) / 1e3;
	printf("open and map one tensor, in a %s client: %.1f us of 300, %.1f us of 200,000\n",
	       is_fresh ? "new" : "running", us[0], us[1]);
	report("the second, beside the first", us[1] / us[0], "x", 2);
}

/* Its private pages, and the memfds that are not tensors: manifests and the catalogue. */
static int64_t count_daemon_bytes(void)
{
	long long pid = read_status("\"pid\"");
	int64_t n_bytes = 0;
	char text[256];
	glob_t paths;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%lld/status", pid);
	file = fopen(text, "re");
	while (file && fgets(text, sizeof(text), file))
		if (strncmp(text, "RssAnon:", 8) == 0)
			n_bytes = strtoll(text + 8, NULL, 10) * KIB;
	snprintf(text, sizeof(text), "/proc/%lld/fd/*", pid);
	if (!file || fclose(file) != 0 || glob(text, 0, NULL, &paths) != 0)
		errx(2, "cannot look into the daemon");
	for (size_t i = 0; i < paths.gl_pathc; i++) {
		char target[64] = "";
		struct stat status;

		if (readlink(paths.gl_pathv[i], target, sizeof(target) - 1) > 0 &&
		    (strstr(target, "manifest") || strstr(target, "catalogue")) &&
		    stat(paths.gl_pathv[i], &status) == 0)
			n_bytes += status.st_blocks * 512;
	}
	globfree(&paths);
	return n_bytes;
}

static void fork_and_exit(void)
{
	pid_t child = start_child();
	char *json;

	if (child == 0)
		_exit(tcopy_report_status(client, &json));
	waitpid(child, NULL, 0);
}

static void live_a_huge_bundles_life(void)
{
	int64_t n_bytes_before = count_daemon_bytes();
	tcopy_bundle *bundle;
	size_t count;
	char *json;

	sleep(1);
	*worst_ns = 0;
	report_worst_wait("with nothing going on", 10);
	publish("huge", N_HUGE);
	check(tcopy_delete_all(client));
	report_worst_wait("1,000,000 published", 10);
	report("the daemon's bytes for each tensor, beyond its key",
	       (double)(count_daemon_bytes() - n_bytes_before) / N_HUGE - KEY_BYTES, "B", 128);

	check(tcopy_open(client, "huge", NULL, &bundle));
	tcopy_bundle_entries(bundle, &count);
	check(tcopy_report_clients(client, &json));
	free(json);
	report_worst_wait("opened, all taken, and counted", 10);
	fork_and_exit();
	report_worst_wait("forked with", 10);
	tcopy_bundle_close(bundle);
	report_worst_wait("closed", 10);

	kill((pid_t)read_status("\"pid\""), SIGKILL);
	report_worst_wait("killed and restored", 200);
	open_and_map("huge", N_HUGE - 1);
	check(tcopy_unpublish(client, "huge"));
	report_worst_wait("dropped", 10);
}

int main(int argc, char **argv)
{
	char path[sizeof(folder) + 16];
	pid_t other;

	if (argc != 2 || !mkdtemp(folder))
		errx(2, "usage: bundle-bench TCOPYD");
	snprintf(path, sizeof(path), "%s/socket", folder);
	setenv("TCOPY_SOCKET", path, 1);
	supervisor = start_child();
	if (supervisor == 0)
		_exit(execl(argv[1], argv[1], "--supervise", "--log-level=error", "--threads=2",
		            "--memory-limit=cpu=2G", NULL));
	worst_ns = mmap(NULL, sizeof(*worst_ns), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
	                -1, 0);
	other = start_child();
	if (other == 0)
		be_the_other_client();

	connect_client();
	live_a_huge_bundles_life();
	kill(other, SIGKILL);
	publish("300", 300);
	publish("200000", 200000);
	check(tcopy_delete_all(client));
	compare_opens(true);
	compare_opens(false);

	tcopy_disconnect(client);
	kill(supervisor, SIGTERM);
	waitpid(supervisor, NULL, 0);
	snprintf(path, sizeof(path), "%s/socket.version", folder);
	unlink(path);
	rmdir(folder);
	return has_missed;
}
