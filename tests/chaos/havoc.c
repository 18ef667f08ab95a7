#include "tests/chaos/havoc.h"

#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "tests/service/tiers/support.h"

/* What malloc may keep of its peak. A sanitizer keeps far more, and finds leaks by itself. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define DAEMON_SLACK_KIB INT32_MAX
#define SUPERVISOR_SLACK_KIB INT32_MAX
#else
#define DAEMON_SLACK_KIB 2048
#define SUPERVISOR_SLACK_KIB 64
#endif

int64_t havoc_setting(const char *variable, int64_t fallback)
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
void havoc_check_log(struct havoc *havoc)
{
	char line[3000];

	clearerr(havoc->log);
	while (fgets(line, sizeof(line), havoc->log)) {
		size_t length = strlen(line);

		/* The rest of it is being written. */
		if (feof(havoc->log) && havoc->harmless) {
			fseek(havoc->log, -(long)length, SEEK_CUR);
			return;
		}
		if (strstr(line, "was ended by SIGKILL") || strstr(line, "it was ephemeral") ||
		    (havoc->harmless && strstr(line, havoc->harmless)))
			continue;
		line[length + fread(line + length, 1, sizeof(line) - length - 1, havoc->log)] =
			'\0';
		ck_abort_msg("%s", line);
	}
}

static void start_client(struct havoc *havoc, int place)
{
	posix_spawn_file_actions_t actions;
	char seed[24], number[12];
	const char *const *arguments = ARGUMENTS(havoc->program, rig.device, seed, number);

	snprintf(seed, sizeof(seed), "%" PRIu64, random_next(&havoc->random));
	snprintf(number, sizeof(number), "%d", place);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "log", O_WRONLY | O_APPEND, 0);
	ck_assert_int_eq(posix_spawnp(&havoc->clients[place], havoc->program, &actions, NULL,
	                              (char *const *)arguments, environ),
	                 0);
	posix_spawn_file_actions_destroy(&actions);
}

static void reap(struct havoc *havoc, pid_t client, int expected)
{
	int status;

	ck_assert_soon(waitpid(client, &status, WNOHANG) == client);
	havoc_check_log(havoc);
	ck_assert_msg(status == expected, "client %d ended with wait status %#x", client, status);
}

void havoc_replace_client(struct havoc *havoc, int place)
{
	kill(havoc->clients[place], SIGKILL);
	reap(havoc, havoc->clients[place], SIGKILL);
	start_client(havoc, place);
	havoc->n_client_kills++;
}

/* At any point of its start, or of restoring the names. */
static void kill_the_successor(struct havoc *havoc)
{
	pid_t successor;

	ck_assert_soon((successor = (pid_t)read_proc(rig.daemon, "children", "")) > 0);
	usleep((useconds_t)random_between(&havoc->random, 0, 2000));
	kill(successor, SIGKILL);
	ck_assert_soon(kill(successor, 0) < 0);
	havoc->n_daemon_kills++;
}

void havoc_replace_daemon(struct havoc *havoc, int64_t n_kills)
{
	havoc->ledger->era++;
	kill(n_kills ? havoc->daemon : rig.daemon, n_kills ? SIGKILL : SIGHUP);
	ck_assert_soon(kill(havoc->daemon, 0) < 0);
	++*(n_kills ? &havoc->n_daemon_kills : &havoc->n_hangups);
	if (n_kills > 1)
		kill_the_successor(havoc);
	havoc->daemon = (pid_t)rig_status("pid");
	havoc->ledger->era++;
}

void havoc_finish_clients(struct havoc *havoc)
{
	havoc->ledger->is_over = true;
	for (int i = 0; i < havoc->n_clients; i++)
		reap(havoc, havoc->clients[i], 0);
}

static void check_usage(const char *who, pid_t pid, struct usage before, int64_t slack_kib)
{
	ck_assert_soon(usage_of(pid).n_descriptors == before.n_descriptors);
	printf("%s: %d descriptors, as before; %" PRId64 " KiB of its own, from %" PRId64 "\n", who,
	       before.n_descriptors, usage_of(pid).memory_kib, before.memory_kib);
	ck_assert_int_le(usage_of(pid).memory_kib, before.memory_kib + slack_kib);
}

void havoc_kill_everything(struct havoc *havoc)
{
	havoc->ledger->era++;
	/* Stopped, they neither hang up on the daemon nor see that it has gone. */
	for (int i = 0; i < havoc->n_clients; i++)
		kill(havoc->clients[i], SIGSTOP);
	kill_all_and_forget();
	for (int i = 0; i < havoc->n_clients; i++) {
		kill(havoc->clients[i], SIGKILL);
		reap(havoc, havoc->clients[i], SIGKILL);
	}
}

void havoc_boot(struct havoc *havoc)
{
	rig_restart(havoc->arguments);
	/* A publish is answered only once the supervisor has the catalogue. */
	ck_assert_ok(tcopy_publish(rig.client, "baseline", NULL, 0, NULL, NULL));
	/* A GPU takes its staging when it starts. */
	ck_assert_ok(tcopy_delete(rig.client, rig_create(rig.client, TCOPY_UINT8, SHAPE(0))));
	havoc->daemon = (pid_t)rig_status("pid");
	havoc->ledger->era += havoc->ledger->era % 2;
}

void havoc_start_clients(struct havoc *havoc)
{
	for (int place = 0; place < havoc->n_clients; place++)
		start_client(havoc, place);
}

void havoc_init(struct havoc *havoc, const char *program, int n_clients)
{
	static const char *const arguments[] = { "--supervise", NULL };

	havoc_init_with(havoc, program, n_clients, arguments);
}

void havoc_init_with(struct havoc *havoc, const char *program, int n_clients,
                     const char *const *arguments)
{
	*havoc = (struct havoc){ .random = { (uint64_t)havoc_setting("CHAOS_SEED", 1) },
		                 .ledger = ledger_map(),
		                 .arguments = arguments,
		                 .program = program,
		                 .n_clients = n_clients };

	setlinebuf(stdout);
	printf("seed %" PRIu64 ", on %s\n", havoc->random.state, rig.device_name);
	/* A daemon would keep more or fewer of these, depending on how many it is handed. */
	ck_assert_int_eq(close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC), 0);
	rig_capture_log();
	ck_assert_ptr_nonnull(havoc->ledger);
	havoc_boot(havoc);
	havoc->log = fopen("log", "re");
	ck_assert_ptr_nonnull(havoc->log);
	havoc->daemons_baseline = usage_of(havoc->daemon);
	havoc->supervisors_baseline = usage_of(rig.daemon);
	havoc_start_clients(havoc);
}

void havoc_deinit(struct havoc *havoc)
{
	ck_assert_soon(rig_status("storages") == 0 && rig_status("clients") == 1);
	ck_assert_soon(rig_bytes_used() == 0 && rig_device_status("cpu", "bytes_used") == 0);
	ck_assert_soon(rig_bytes_reserved() == 0 &&
	               rig_device_status("cpu", "bytes_reserved") == 0);
	ck_assert_int_eq(rig_status("pid"), havoc->daemon);
	ck_assert_int_eq(rig_count_mappings(havoc->daemon, "memfd:"), 0);
	check_usage("daemon", havoc->daemon, havoc->daemons_baseline,
	            DAEMON_SLACK_KIB + havoc->buffers_kib);
	check_usage("supervisor", rig.daemon, havoc->supervisors_baseline, SUPERVISOR_SLACK_KIB);
	rig_restart(NULL);
	havoc_check_log(havoc);
	fclose(havoc->log);
}
