/*
 * Kills and stops clients at work, and kills and restarts their daemon. The clients check bytes and
 * versions.
 *
 * $CHAOS_CLIENT_KILLS and $CHAOS_DAEMON_KILLS set the length, and havoc.h has the seed. A long run
 * needs $CK_TIMEOUT_MULTIPLIER too.
 */
#include <inttypes.h>
#include <signal.h>

#include "tests/chaos/havoc.h"

#define N_CLIENTS 4
#define MAX_STEPS_BETWEEN 40

static pid_t stopped; /* or 0 */
static int64_t n_stops;

static bool has_taken_steps(struct havoc *havoc, uint64_t n_steps)
{
	havoc_check_log(havoc);
	return havoc->ledger->n_steps >= n_steps;
}

static void let_clients_work(struct havoc *havoc)
{
	uint64_t n_steps = havoc->ledger->n_steps +
	                   (uint64_t)random_between(&havoc->random, 1, MAX_STEPS_BETWEEN);

	ck_assert_soon(has_taken_steps(havoc, n_steps));
}

/* The first client is spared, so that one lives through every restart. */
static void kill_a_client(struct havoc *havoc)
{
	int place = (int)random_between(&havoc->random, 1, N_CLIENTS - 1);

	if (stopped == havoc->clients[place])
		stopped = 0;
	havoc_replace_client(havoc, place);
}

static void resume(void)
{
	if (stopped)
		kill(stopped, SIGCONT);
	stopped = 0;
}

static void stop_another_client(struct havoc *havoc)
{
	resume();
	stopped = havoc->clients[random_between(&havoc->random, 0, N_CLIENTS - 1)];
	kill(stopped, SIGSTOP);
	n_stops++;
}

static void end_the_daemon(struct havoc *havoc, int64_t n_kills)
{
	ck_assert_int_eq(rig_status("pid"), havoc->daemon);
	havoc_replace_daemon(havoc, n_kills);
}

/* The last daemon sees a tenth of the clients' deaths, so that its baseline means something. */
static void run(struct havoc *havoc, int64_t n_client_kills, int64_t n_daemon_kills)
{
	while (havoc->n_client_kills < n_client_kills || havoc->n_daemon_kills < n_daemon_kills) {
		int64_t n_left = n_daemon_kills - havoc->n_daemon_kills;
		int64_t n_before = MAX(n_client_kills * 9 / 10 - havoc->n_client_kills, 0);
		int64_t dice = random_between(&havoc->random, 0, 5);

		let_clients_work(havoc);
		if (dice == 0)
			stop_another_client(havoc);
		else if (n_left == 0 ||
		         random_between(&havoc->random, 1, n_left + n_before) > n_left)
			kill_a_client(havoc);
		else
			end_the_daemon(havoc, dice == 1 ? 0 : dice == 2 ? MIN(n_left, 2) : 1);
	}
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

static void print_summary(const struct havoc *havoc)
{
	const struct ledger *ledger = havoc->ledger;

	printf("clients: %" PRId64 " kills, %" PRId64 " stops; daemon: %" PRId64 " kills, %" PRId64
	       " SIGHUPs\n",
	       havoc->n_client_kills, n_stops, havoc->n_daemon_kills, havoc->n_hangups);
	printf("%" PRIu64 " steps, %" PRIu64 " calls interrupted, %" PRIu64 " publishes, %" PRIu64
	       " MiB verified, %" PRIu64 " checks of a mapping from before a restart\n",
	       ledger->n_steps, ledger->n_interrupted, ledger->n_publishes,
	       ledger->n_bytes_verified / MIB, ledger->n_old_mappings);
}

TEST(no_byte_is_wrong_no_publish_is_lost_and_everything_is_given_back)
{
	struct havoc havoc;

	havoc_init(&havoc, "chaos-client", N_CLIENTS);
	run(&havoc, havoc_setting("CHAOS_CLIENT_KILLS", 40),
	    havoc_setting("CHAOS_DAEMON_KILLS", 10));
	resume();
	havoc_finish_clients(&havoc);
	print_summary(&havoc);
	ck_assert(havoc.ledger->n_publishes > 0);
	ck_assert(havoc.ledger->n_old_mappings > 0 || havoc.n_daemon_kills == 0);

	delete_names();
	havoc_deinit(&havoc);
}
