/*
 * Ten models take turns in the room of three, while their tenants, the daemon, and everything at
 * once are killed. The tenants check every byte, and that nothing acknowledged is lost.
 *
 * $CHAOS_MODEL_MIB is the size of the largest model, which is twice the smallest.
 * $CHAOS_TIER_BLOWS is how many kills and restarts, and havoc.h has the seed. A long run needs
 * $CK_TIMEOUT_MULTIPLIER too.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/chaos/havoc.h"
#include "tests/service/tiers/support.h"

#define MAX_STEPS_BETWEEN 14
#define MAX_PAUSE_US_PER_MIB 1000
/* Each of the disk's threads, of which there are up to ten, has had a buffer for a chunk. */
#define BUFFERS_KIB 5120

static int64_t n_power_cuts, n_moves_down, n_moves_up;

static bool has_taken_steps(struct havoc *havoc, uint64_t n_steps)
{
	havoc_check_log(havoc);
	return havoc->ledger->n_steps >= n_steps;
}

static void let_tenants_work(struct havoc *havoc, int64_t n_steps)
{
	while (n_steps-- > 0) {
		uint64_t goal = havoc->ledger->n_steps + 1;

		ck_assert_soon(has_taken_steps(havoc, goal));
	}
	usleep((useconds_t)random_between(&havoc->random, 0,
	                                  havoc->ledger->n_model_bytes / (int64_t)MIB *
	                                          MAX_PAUSE_US_PER_MIB));
}

/* Of the daemon that is about to end. */
static void count_moves(void)
{
	json_int_t to_host, to_disk, home;
	json_t *status;
	char *text;

	ck_assert_ok(tcopy_report_status(rig.client, &text));
	status = json_loads(text, 0, NULL);
	ck_assert_int_eq(json_unpack(status, "{s{sIsIsI}}", "moves", "to_cpu", &to_host, "to_disk",
	                             &to_disk, "home", &home),
	                 0);
	n_moves_down += to_host + to_disk;
	n_moves_up += home;
	json_decref(status);
	free(text);
}

/* A daemon that stops writes back what had been written in place. */
static void restart_daemon(struct havoc *havoc)
{
	struct tenancy *tenancies = havoc->ledger->tenancies;
	uint64_t seeds[N_MODELS][N_MODEL_WEIGHTS];

	for (int model = 0; model < N_MODELS; model++)
		for (int i = 0; i < N_MODEL_WEIGHTS; i++)
			seeds[model][i] = model_is_persistent(model) ? tenancies[model].seeds[i]
			                                             : 0;
	havoc_replace_daemon(havoc, 0);
	for (int model = 0; model < N_MODELS; model++)
		for (int i = 0; i < N_MODEL_WEIGHTS; i++)
			ledger_raise(&tenancies[model].lasting_seeds[i], seeds[model][i]);
}

static void cut_power(struct havoc *havoc)
{
	havoc_kill_everything(havoc);
	for (struct tenancy *each = havoc->ledger->tenancies;
	     each < havoc->ledger->tenancies + N_MODELS; each++)
		for (int i = 0; i < N_MODEL_WEIGHTS; i++)
			each->seeds[i] = each->lasting_seeds[i];
	havoc_boot(havoc);
	ck_assert_soon(state_is_tidy());
	ck_assert_int_eq(rig_status("names"), count_files(".name") + 1);
	havoc_start_clients(havoc);
	n_power_cuts++;
}

static void strike(struct havoc *havoc)
{
	int64_t dice = random_between(&havoc->random, 0, 9);

	ck_assert_int_eq(rig_status("pid"), havoc->daemon);
	if (dice < 2) {
		havoc_replace_client(havoc, (int)random_between(&havoc->random, 0, N_TENANTS - 1));
		return;
	}
	count_moves();
	if (dice < 4)
		cut_power(havoc);
	else if (dice < 5)
		restart_daemon(havoc);
	else
		havoc_replace_daemon(havoc, dice < 6 ? 2 : 1);
}

static void print_summary(const struct havoc *havoc)
{
	const struct ledger *ledger = havoc->ledger;

	printf("tenants: %" PRId64 " kills; daemon: %" PRId64 " kills, %" PRId64
	       " SIGHUPs; everything: %" PRId64 " kills\n",
	       havoc->n_client_kills, havoc->n_daemon_kills, havoc->n_hangups, n_power_cuts);
	printf("%" PRIu64 " steps, %" PRIu64 " interrupted, %" PRIu64 " refused for room; %" PRIu64
	       " versions, %" PRIu64 " writes in place; %" PRId64 " moves down, %" PRId64
	       " up; %" PRIu64 " checks of %" PRIu64 " MiB\n",
	       ledger->n_steps, ledger->n_interrupted, ledger->n_refused, ledger->n_publishes,
	       ledger->n_writes, n_moves_down, n_moves_up, ledger->n_checks,
	       ledger->n_bytes_verified / MIB);
}

static void delete_models(void)
{
	for (int model = 0; model < N_MODELS; model++)
		if (tcopy_unpublish(rig.client, (char[]){ (char)('0' + model), '\0' }) != TCOPY_OK)
			ck_assert_contains(tcopy_last_error(), "there is no name");
	ck_assert_soon(count_files(".data") == 0 && state_is_tidy());
}

TEST(models_take_turns_and_nothing_is_wrong_lost_or_left)
{
	int64_t model_mib = havoc_setting("CHAOS_MODEL_MIB", 16);
	int64_t n_blows = havoc_setting("CHAOS_TIER_BLOWS", 25);
	char room[24], host_room[32];
	struct havoc havoc;

	ck_assert_msg(model_mib >= 16, "$CHAOS_MODEL_MIB is below 16");
	ledger_map()->n_model_bytes = model_mib * (int64_t)MIB;
	snprintf(room, sizeof(room), "%" PRId64 "M", 3 * model_mib);
	snprintf(host_room, sizeof(host_room), "cpu=%s", room);
	havoc_init_with(&havoc, "chaos-tenant", N_TENANTS,
	                ARGUMENTS("--supervise", STATE, "--memory-limit", host_room,
	                          "--memory-limit", rig_limit(room)));
	havoc.harmless = ": needs ";
	havoc.buffers_kib = BUFFERS_KIB;

	let_tenants_work(&havoc, 4 * (int64_t)N_MODELS);
	for (int64_t i = 0; i < n_blows; i++) {
		strike(&havoc);
		let_tenants_work(&havoc, random_between(&havoc.random, 1, MAX_STEPS_BETWEEN));
	}
	/* So that the last daemon's baseline means something. */
	let_tenants_work(&havoc, n_blows);
	havoc_finish_clients(&havoc);
	count_moves();
	print_summary(&havoc);
	ck_assert(n_moves_down > 0 && n_moves_up > 0 && havoc.ledger->n_writes > 0);
	ck_assert_uint_gt(havoc.ledger->n_checks, N_MODELS);

	ck_assert_soon(state_is_tidy());
	delete_models();
	havoc_deinit(&havoc);
}
