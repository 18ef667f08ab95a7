/*
 * service-bench TCOPYD: what a small request costs beside a bad neighbour and in a full daemon, how
 * soon a killed daemon serves again, and what an idle one uses. It exits 1 if a target is missed.
 */
#include <err.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tcopy.h>
#include <unistd.h>

#include "bench/support.h"
#include "proto/address.h"

#define N_SAMPLES 6000
#define N_ROUNDS 7
#define N_PUBLISHED 10000

/* Frames, as proto/tcopy.proto has them. */
#define HELLO "\x06\0\0\0\0\0\0\0\x08\x01\x12\x02\x08\x01"
#define GET_STATUS "\x05\0\0\0\0\0\0\0\x08\x01\x82\x01\0"

struct daemon {
	char socket[64];
	pid_t pid;
	tcopy_client *client;
	tcopy_tensor source, destination;
};

enum request {
	CREATE,
	REINTERPRET,
	COPY,
	N_REQUESTS
};

static const char *const request_names[] = { "create", "reinterpret", "copy of 4 KiB" };
static char folder[] = "/tmp/tcopy-bench-XXXXXX";
static const char *program;

static tcopy_status connect_to(const struct daemon *daemon, tcopy_client **client)
{
	return tcopy_connect(&(tcopy_connect_options){ .size = sizeof(tcopy_connect_options),
	                                               .socket = daemon->socket },
	                     client);
}

static tcopy_tensor create(tcopy_client *client, int64_t n_bytes)
{
	tcopy_tensor tensor;

	check(tcopy_create(client, TCOPY_UINT8, 1, &n_bytes, NULL, &tensor));
	return tensor;
}

static struct daemon daemon_start(const char *option)
{
	static int count;
	struct daemon daemon;
	const char *arguments[] = { program,       "--log-level=error", "--threads=2", "--socket",
		                    daemon.socket, "--no-supervise",    option,        NULL };

	snprintf(daemon.socket, sizeof(daemon.socket), "%s/%d", folder, count++);
	if (posix_spawn(&daemon.pid, program, NULL, NULL, (char **)arguments, environ) != 0)
		errx(2, "cannot run %s", program);
	while (connect_to(&daemon, &daemon.client) != TCOPY_OK)
		if (usleep(1000) == 0 && waitpid(daemon.pid, NULL, WNOHANG) != 0)
			errx(2, "the daemon did not start");
	daemon.source = create(daemon.client, 4 * KIB);
	daemon.destination = create(daemon.client, 4 * KIB);
	return daemon;
}

static void daemon_stop(struct daemon *daemon)
{
	char path[sizeof(daemon->socket) + sizeof(".version")];

	tcopy_disconnect(daemon->client);
	kill(daemon->pid, SIGTERM);
	waitpid(daemon->pid, NULL, 0);
	snprintf(path, sizeof(path), "%s.version", daemon->socket);
	unlink(path);
}

static double quantile_ms(struct samples *samples, double fraction)
{
	return (double)samples_quantile_ns(samples, fraction) / 1e6;
}

static void sample(const struct daemon *daemon, enum request request, struct samples *samples)
{
	tcopy_tensor made = { 0 };

	samples->start_ns = now_ns();
	if (request == CREATE)
		made = create(daemon->client, 4 * KIB);
	else if (request == REINTERPRET)
		check(tcopy_reinterpret(daemon->client, daemon->source, 0, NULL, NULL, &made));
	else
		copy_in_daemon(daemon->client, daemon->destination, daemon->source);
	samples_add(samples);
	if (made.id)
		check(tcopy_delete(daemon->client, made));
}

static int dial_and_send(const struct daemon *daemon, const char *bytes, size_t n_bytes)
{
	struct address address;
	struct error error;
	int fd = address_choose(daemon->socket, &address, &error) < 0
	                 ? -1
	                 : address_connect(&address, 0);

	if (fd < 0 || write(fd, bytes, n_bytes) < 0)
		errx(2, "cannot reach the daemon");
	return fd;
}

static void flood(int fd)
{
	static char frames[1000][sizeof(GET_STATUS) - 1];

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
		memcpy(frames[i], GET_STATUS, sizeof(frames[i]));
	while (write(fd, frames, sizeof(frames)) > 0)
		;
}

static void never_read(const struct daemon *daemon)
{
	flood(dial_and_send(daemon, HELLO, sizeof(HELLO) - 1));
}

static void send_half_a_frame(const struct daemon *daemon)
{
	dial_and_send(daemon, HELLO GET_STATUS, sizeof(HELLO) + 9);
	pause();
}

static void flood_and_read(const struct daemon *daemon)
{
	int fd = dial_and_send(daemon, HELLO, sizeof(HELLO) - 1);
	static char replies[MIB];

	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		flood(fd);
	}
	while (read(fd, replies, sizeof(replies)) > 0)
		;
}

static void copy_gigabytes(const struct daemon *daemon)
{
	tcopy_tensor source = create(daemon->client, GIB);
	tcopy_tensor destination = create(daemon->client, GIB);

	for (;;)
		copy_in_daemon(daemon->client, destination, source);
}

static void measure_beside(const char *neighbour, void (*misbehave)(const struct daemon *daemon))
{
	struct daemon daemon = daemon_start(NULL);
	struct samples samples = { 0 };
	char what[128];
	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		misbehave(&daemon);
		_exit(2);
	}

	/* The pauses spread the samples over all that the neighbour does, its set-up included. */
	for (int i = 0; i < N_SAMPLES; i++) {
		sample(&daemon, i % N_REQUESTS, &samples);
		usleep(500);
	}
	if (waitpid(child, NULL, WNOHANG) != 0)
		errx(2, "the client that %s has stopped", neighbour);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	snprintf(what, sizeof(what), "99th percentile beside a client that %s", neighbour);
	report(what, quantile_ms(&samples, 0.99), "ms", 10);
	daemon_stop(&daemon);
}

/* The sum of a field, over the lines of /proc/PID/@file. */
static double read_proc(pid_t pid, const char *file, const char *field)
{
	char line[256];
	double sum = 0;
	FILE *lines;

	snprintf(line, sizeof(line), "/proc/%d/%s", pid, file);
	lines = fopen(line, "re");
	while (lines && fgets(line, sizeof(line), lines))
		if (strncmp(line, field, strlen(field)) == 0)
			sum += strtod(line + strlen(field), NULL);
	if (!lines || fclose(lines) != 0)
		errx(2, "cannot read /proc/%d/%s", pid, file);
	return sum;
}

/* The measured client holds all the tensors. The idle ones last as long as this program. */
static struct daemon start_filled(int n_connections, int n_tensors)
{
	struct daemon daemon = daemon_start(NULL);

	for (int i = 1; i < n_connections; i++)
		dial_and_send(&daemon, HELLO, sizeof(HELLO) - 1);
	for (int i = 0; i < n_tensors; i += 1000) {
		static tcopy_operand inputs[1000];
		static tcopy_array arrays[1000];
		static uint8_t values[1000];
		tcopy_tensor tensors[1000];

		for (size_t n = 0; n < ARRAY_SIZE(inputs); n++) {
			arrays[n] = (tcopy_array){ .size = sizeof(tcopy_array),
				                   .data = &values[n],
				                   .dtype = TCOPY_UINT8 };
			inputs[n].array = &arrays[n];
		}
		check(tcopy_put(daemon.client, inputs, ARRAY_SIZE(inputs), NULL, tensors));
	}
	return daemon;
}

static void measure_scale(void)
{
	struct daemon daemons[] = { start_filled(10, 1000), start_filled(1000, 1000000) };
	char what[128];

	for (enum request request = 0; request < N_REQUESTS; request++) {
		struct samples samples[2] = { 0 };

		/* They take turns, in bursts of 100. */
		for (int i = 0; i < 2 * N_SAMPLES; i++)
			sample(&daemons[i / 100 % 2], request, &samples[i / 100 % 2]);
		snprintf(what, sizeof(what), "%s in a full daemon, beside %.0f us in a small one",
		         request_names[request], 1000 * quantile_ms(&samples[0], 0.5));
		report(what, quantile_ms(&samples[1], 0.5) / quantile_ms(&samples[0], 0.5), "x", 2);
	}
	report("daemon's own memory for each of a million tensors",
	       read_proc(daemons[1].pid, "status", "RssAnon:") / 1e6, "KiB", 1);
	daemon_stop(&daemons[0]);
	daemon_stop(&daemons[1]);
}

static pid_t serving_pid(const struct daemon *daemon)
{
	char children[64];

	snprintf(children, sizeof(children), "task/%d/children", daemon->pid);
	return (pid_t)read_proc(daemon->pid, children, "");
}

static void measure_restart(const char *what, int n_names)
{
	struct daemon daemon = daemon_start("--supervise");
	size_t n_each = N_PUBLISHED / (size_t)n_names;
	static tcopy_entry entries[N_PUBLISHED];
	static char keys[N_PUBLISHED][12];
	struct samples samples = { 0 };

	for (int i = 0; i < N_PUBLISHED; i++) {
		snprintf(keys[i], sizeof(keys[i]), "%d", i);
		entries[i] = (tcopy_entry){ keys[i], create(daemon.client, 64 * KIB) };
	}
	for (int i = 0; i < n_names; i++)
		check(tcopy_publish(daemon.client, keys[i], &entries[i * n_each], n_each, NULL,
		                    NULL));

	for (int i = 0; i < N_ROUNDS; i++) {
		tcopy_open_options options = { .size = sizeof(options), .timeout_ms = 10000 };
		pid_t pid = serving_pid(&daemon);
		tcopy_bundle *bundle;

		samples.start_ns = now_ns();
		kill(pid, SIGKILL);
		check(tcopy_open(daemon.client, keys[n_names - 1], &options, &bundle));
		samples_add(&samples);
		tcopy_bundle_close(bundle);
	}
	report(what, quantile_ms(&samples, 0.99), "ms", 1000);
	daemon_stop(&daemon);
}

static void measure_idle(void)
{
	struct daemon daemon = daemon_start(NULL);
	struct timespec before, after;
	clockid_t clock;

	clock_getcpuclockid(daemon.pid, &clock);
	sleep(1);
	clock_gettime(clock, &before);
	sleep(3);
	clock_gettime(clock, &after);
	report("CPU time of an idle daemon in 3 s",
	       (double)(after.tv_sec - before.tv_sec) * 1e3 +
	               (double)(after.tv_nsec - before.tv_nsec) / 1e6,
	       "ms", 0);
	report("resident set of an idle daemon", read_proc(daemon.pid, "status", "VmRSS:") / 1024,
	       "MiB", 10);
	daemon_stop(&daemon);
}

int main(int argc, char **argv)
{
	struct rlimit limit;

	if (argc != 2 || !mkdtemp(folder) || getrlimit(RLIMIT_NOFILE, &limit) < 0)
		errx(2, "usage: service-bench TCOPYD");
	program = argv[1];
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	setenv("CUDA_VISIBLE_DEVICES", "", 1);

	measure_beside("never reads", never_read);
	measure_beside("sends half a frame", send_half_a_frame);
	measure_beside("floods requests", flood_and_read);
	measure_beside("copies gigabytes", copy_gigabytes);
	measure_scale();
	measure_restart("slowest restart, 10,000 tensors under one name", 1);
	measure_restart("slowest restart, 10,000 names", N_PUBLISHED);
	measure_idle();
	rmdir(folder);
	return has_missed;
}
