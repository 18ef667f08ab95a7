/*
 * Kills and stops clients at work, and kills and restarts their daemon. The clients check bytes and
 * versions; this checks that nobody else dies or complains, and that everything is given back.
 *
 * $CHAOS_SEED chooses every process's steps, though not how they interleave. $CHAOS_CLIENT_KILLS
 * and $CHAOS_DAEMON_KILLS set the length. A long run needs $CK_TIMEOUT_MULTIPLIER too.
 */
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/chaos/ledger.h"
#include "tests/service/rig.h"
#include "tests/support/random.h"

#define N_CLIENTS 4
#define MAX_STEPS_BETWEEN 40
/* What malloc may keep of its peak. A sanitizer keeps far more, and finds leaks by itself. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define DAEMON_SLACK_KIB INT32_MAX
#define SUPERVISOR_SLACK_KIB INT32_MAX
#else
#define DAEMON_SLACK_KIB 2048
#define SUPERVISOR_SLACK_KIB 64
#endif

struct chaos {
	struct random random;
	struct ledger *ledger;
	FILE *log;
	pid_t daemon;
	pid_t clients[N_CLIENTS];
	pid_t stopped; /* or 0 */
	int64_t n_client_kills, n_stops, n_daemon_kills, n_hangups;
};

struct usage {
	int n_descriptors;
	int64_t memory_kib;
};

static int64_t setting(const char *variable, int64_t fallback)
{
	const char *text = getenv(variable) ?: "";
	char *end;
	int64_t number = strtoll(text, &end, 10);

	ck_assert_msg(!*end && number >= 0, "$%s is not a whole number", variable);
	return *text ? number : fallback;
}

/* The number that follows @label in a file of /proc, or 0. */
static int64_t read_proc(pid_t pid, const char *file, const char *label)
{
	char text[4096] = "";
	const char *place;
	int fd;

	snprintf(text, sizeof(text), "/proc/%d/task/%d/%s", pid, pid, file);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	memset(text, 0, sizeof(text));
	ck_assert_int_ge(read(fd, text, sizeof(text) - 1), 0);
	close(fd);
	place = strstr(text, label);
	return place ? strtoll(place + strlen(label), NULL, 10) : 0;
}

static struct usage usage_of(pid_t pid)
{
	return (struct usage){ rig_count_descriptors(pid), read_proc(pid, "status", "RssAnon:") };
}

/* Every process writes there, and so would a sanitizer. */
static void check_log(struct chaos *chaos)
{
	char line[3000];

	clearerr(chaos->log);
	while (fgets(line, sizeof(line), chaos->log)) {
		size_t length = strlen(line);

		if (strstr(line, "was ended by SIGKILL") || strstr(line, "it was ephemeral"))
			continue;
		line[length + fread(line + length, 1, sizeof(line) - length - 1, chaos->log)] =
			'\0';
		ck_abort_msg("%s", line);
	}
}

static bool has_taken_steps(struct chaos *chaos, uint64_t n_steps)
{
	check_log(chaos);
	return chaos->ledger->n_steps >= n_steps;
}

static void let_clients_work(struct chaos *chaos)
{
	uint64_t n_steps = chaos->ledger->n_steps +
	                   (uint64_t)random_between(&chaos->random, 1, MAX_STEPS_BETWEEN);

	ck_assert_soon(has_taken_steps(chaos, n_steps));
}

static pid_t start_client(struct chaos *chaos)
{
	posix_spawn_file_actions_t actions;
	char seed[24];
	pid_t pid;

	snprintf(seed, sizeof(seed), "%" PRIu64, random_next(&chaos->random));
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_APPEND, 0);
	ck_assert_int_eq(posix_spawnp(&pid, "chaos-client", &actions, NULL,
	                              (char *const *)ARGUMENTS("chaos-client", rig.device, seed),
	                              environ),
	                 0);
	posix_spawn_file_actions_destroy(&actions);
	return pid;
}

static void reap(struct chaos *chaos, pid_t client, int expected)
{
	int status;

	ck_assert_soon(waitpid(client, &status, WNOHANG) == client);
	check_log(chaos);
	ck_assert_msg(status == expected, "client %d ended with wait status %#x", client, status);
}

/* The first client is spared, so that one lives through every restart. */
static void kill_a_client(struct chaos *chaos)
{
	pid_t *client = &chaos->clients[random_between(&chaos->random, 1, N_CLIENTS - 1)];

	kill(*client, SIGKILL);
	reap(chaos, *client, SIGKILL);
	if (chaos->stopped == *client)
		chaos->stopped = 0;
	*client = start_client(chaos);
	chaos->n_client_kills++;
}

static void resume(struct chaos *chaos)
{
	if (chaos->stopped)
		kill(chaos->stopped, SIGCONT);
	chaos->stopped = 0;
}

static void stop_another_client(struct chaos *chaos)
{
	resume(chaos);
	chaos->stopped = chaos->clients[random_between(&chaos->random, 0, N_CLIENTS - 1)];
	kill(chaos->stopped, SIGSTOP);
	chaos->n_stops++;
}

/* At any point of its start, or of restoring the names. */
static void kill_the_successor(struct chaos *chaos)
{
	pid_t successor;

	ck_assert_soon((successor = (pid_t)read_proc(rig.daemon, "children", "")) > 0);
	usleep((useconds_t)random_between(&chaos->random, 0, 2000));
	kill(successor, SIGKILL);
	ck_assert_soon(kill(successor, 0) < 0);
	chaos->n_daemon_kills++;
}

static void end_the_daemon(struct chaos *chaos, int64_t n_kills)
{
	ck_assert_int_eq(rig_status("pid"), chaos->daemon);
	chaos->ledger->era++;
	kill(n_kills ? chaos->daemon : rig.daemon, n_kills ? SIGKILL : SIGHUP);
	ck_assert_soon(kill(chaos->daemon, 0) < 0);
	++*(n_kills ? &chaos->n_daemon_kills : &chaos->n_hangups);
	if (n_kills > 1)
		kill_the_successor(chaos);
	chaos->daemon = (pid_t)rig_status("pid");
	chaos->ledger->era++;
}

/* The last daemon sees a tenth of the clients' deaths, so that its baseline means something. */
static void run(struct chaos *chaos, int64_t n_client_kills, int64_t n_daemon_kills)
{
	while (chaos->n_client_kills < n_client_kills || chaos->n_daemon_kills < n_daemon_kills) {
		int64_t n_left = n_daemon_kills - chaos->n_daemon_kills;
		int64_t n_before = MAX(n_client_kills * 9 / 10 - chaos->n_client_kills, 0);
		int64_t dice = random_between(&chaos->random, 0, 5);

		let_clients_work(chaos);
		if (dice == 0)
			stop_another_client(chaos);
		else if (n_left == 0 ||
		         random_between(&chaos->random, 1, n_left + n_before) > n_left)
			kill_a_client(chaos);
		else
			end_the_daemon(chaos, dice == 1 ? 0 : dice == 2 ? MIN(n_left, 2) : 1);
	}
}

static void finish_clients(struct chaos *chaos)
{
	resume(chaos);
	chaos->ledger->is_over = true;
	for (int i = 0; i < N_CLIENTS; i++)
		reap(chaos, chaos->clients[i], 0);
}

static void delete_names(void)
{
	for (int i = 0; i < N_NAMES; i++) {
		char name[12];

		snprintf(name, sizeof(name), "%d", i);
		if (tcopy_unpublish(rig.client, name) != TCOPY_OK)
			ck_assert_contains(tcopy_last_error(), "there is no name");
	}
}

static void check_usage(const char *who, pid_t pid, struct usage before, int64_t slack_kib)
{
	ck_assert_soon(usage_of(pid).n_descriptors == before.n_descriptors);
	printf("%s: %d descriptors, as before; %" PRId64 " KiB of its own, from %" PRId64 "\n", who,
	       before.n_descriptors, usage_of(pid).memory_kib, before.memory_kib);
	ck_assert_int_le(usage_of(pid).memory_kib, before.memory_kib + slack_kib);
}

static void print_summary(const struct chaos *chaos)
{
	const struct ledger *ledger = chaos->ledger;

	printf("clients: %" PRId64 " kills, %" PRId64 " stops; daemon: %" PRId64 " kills, %" PRId64
	       " SIGHUPs\n",
	       chaos->n_client_kills, chaos->n_stops, chaos->n_daemon_kills, chaos->n_hangups);
	printf("%" PRIu64 " steps, %" PRIu64 " calls interrupted, %" PRIu64 " publishes, %" PRIu64
	       " MiB verified, %" PRIu64 " checks of a mapping from before a restart\n",
	       ledger->n_steps, ledger->n_interrupted, ledger->n_publishes,
	       ledger->n_bytes_verified / MIB, ledger->n_old_mappings);
}

TEST(no_byte_is_wrong_no_publish_is_lost_and_everything_is_given_back)
{
	struct chaos chaos = { .random = { (uint64_t)setting("CHAOS_SEED", 1) },
		               .ledger = ledger_map() };
	struct usage daemon, supervisor;

	setlinebuf(stdout);
	printf("seed %" PRIu64 ", on %s\n", chaos.random.state, rig.device_name);
	/* A daemon would keep more or fewer of these, depending on how many it is handed. */
	ck_assert_int_eq(close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC), 0);
	rig_capture_log();
	rig_restart(ARGUMENTS("--supervise"));
	chaos.log = fopen("log", "re");
	ck_assert(chaos.ledger && chaos.log);
	/* A publish is answered only once the supervisor has the catalogue. */
	ck_assert_ok(tcopy_publish(rig.client, "baseline", NULL, 0, NULL, NULL));
	/* A GPU takes its staging when it starts. */
	ck_assert_ok(tcopy_delete(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(0))));
	chaos.daemon = (pid_t)rig_status("pid");
	daemon = usage_of(chaos.daemon);
	supervisor = usage_of(rig.daemon);

	for (int i = 0; i < N_CLIENTS; i++)
		chaos.clients[i] = start_client(&chaos);
	run(&chaos, setting("CHAOS_CLIENT_KILLS", 40), setting("CHAOS_DAEMON_KILLS", 10));
	finish_clients(&chaos);
	print_summary(&chaos);
	ck_assert(chaos.ledger->n_publishes > 0);
	ck_assert(chaos.ledger->n_old_mappings > 0 || chaos.n_daemon_kills == 0);

	delete_names();
	ck_assert_soon(rig_status("storages") == 0 && rig_status("clients") == 1);
	ck_assert_soon(rig_bytes_reserved() == 0 &&
	               rig_device_status("cpu", "bytes_reserved") == 0);
	ck_assert_int_eq(rig_status("pid"), chaos.daemon);
	ck_assert_int_eq(rig_count_mappings(chaos.daemon, "memfd:"), 0);
	check_usage("daemon", chaos.daemon, daemon, DAEMON_SLACK_KIB);
	check_usage("supervisor", rig.daemon, supervisor, SUPERVISOR_SLACK_KIB);
	rig_restart(NULL);
	check_log(&chaos);
	fclose(chaos.log);
}
