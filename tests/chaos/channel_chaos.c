/*
 * Kills and stops the writers and readers of two channels, and their daemon. The members check
 * every frame; this checks that the streams go on. Blows come in bursts, so that some land while a
 * member joins, or while another process is stopped.
 *
 * $CHAOS_CHANNEL_BLOWS is how many kills and stops, and havoc.h has the seed. A long run needs
 * $CK_TIMEOUT_MULTIPLIER too.
 */
#include <inttypes.h>
#include <signal.h>

#include "tests/chaos/havoc.h"

#define MAX_BURST 4
#define MAX_PAUSE_US 6000
/* More than a ring has, so that each wait for progress needs slots to come back. */
#define PROGRESS_FRAMES 24

/* Sets of places, a bit for each. */
#define EVERYONE ((1U << N_PLACES) - 1)
#define BLOCKING_CHANNEL ((1U << N_ROLES) - 1)
#define DROPPING_CHANNEL (BLOCKING_CHANNEL << N_ROLES)
#define DROPPING_WRITER (1U << (N_ROLES + ROLE_WRITER))

static int stopped_place = -1;
static bool daemon_is_stopped;
static int64_t n_writer_kills, n_member_stops, n_daemon_stops;

static bool has_come_to(struct havoc *havoc, int place, uint64_t n_frames)
{
	havoc_check_log(havoc);
	return havoc->ledger->n_frames[place] >= n_frames;
}

static void await_progress(struct havoc *havoc, unsigned places)
{
	uint64_t goals[N_PLACES];
	char complaint[64];

	for (int place = 0; place < N_PLACES; place++)
		goals[place] = havoc->ledger->n_frames[place] + PROGRESS_FRAMES;
	for (int place = 0; place < N_PLACES; place++) {
		int64_t start_ms = now_ms();

		snprintf(complaint, sizeof(complaint), "place %d goes on, with %d stopped", place,
		         stopped_place);
		while (places >> place & 1 && !has_come_to(havoc, place, goals[place]))
			rig_pause(start_ms, complaint, __FILE__, __LINE__);
	}
}

/*
 * On the host, a stopped reader holds up only a writer that blocks. On a GPU it also holds the
 * frames that it has released but not yet heard of from its stream, which may be all.
 */
static unsigned places_not_held_up(void)
{
	unsigned stopped = stopped_place < 0 ? 0 : 1U << stopped_place;

	if (stopped & BLOCKING_CHANNEL)
		return DROPPING_CHANNEL;
	if (stopped == DROPPING_WRITER || (stopped && rig.on_gpu))
		return BLOCKING_CHANNEL;
	return EVERYONE & ~stopped;
}

static void kill_a_member(struct havoc *havoc)
{
	int place;

	do
		place = (int)random_between(&havoc->random, 0, N_PLACES - 1);
	while (place % N_ROLES == ROLE_LASTING_READER);

	havoc_replace_client(havoc, place);
	n_writer_kills += place % N_ROLES == ROLE_WRITER;
	if (stopped_place == place)
		stopped_place = -1;
}

static void resume_member(struct havoc *havoc)
{
	if (stopped_place >= 0)
		kill(havoc->clients[stopped_place], SIGCONT);
	stopped_place = -1;
}

static void stop_another_member(struct havoc *havoc)
{
	resume_member(havoc);
	stopped_place = (int)random_between(&havoc->random, 0, N_PLACES - 1);
	kill(havoc->clients[stopped_place], SIGSTOP);
	n_member_stops++;
}

static void resume_daemon(struct havoc *havoc)
{
	if (daemon_is_stopped)
		kill(havoc->daemon, SIGCONT);
	daemon_is_stopped = false;
}

/* Those who have joined do not need it. */
static void stop_daemon(struct havoc *havoc, bool all_have_joined)
{
	resume_daemon(havoc);
	kill(havoc->daemon, SIGSTOP);
	daemon_is_stopped = true;
	n_daemon_stops++;
	if (all_have_joined)
		await_progress(havoc, EVERYONE);
}

/* One that is killed while it is stopped has heard of no death since. */
static void end_daemon(struct havoc *havoc)
{
	int64_t dice = random_between(&havoc->random, 0, 5);

	havoc_replace_daemon(havoc, dice == 0 && !daemon_is_stopped ? 0 : dice == 1 ? 2 : 1);
	daemon_is_stopped = false;
}

static void strike(struct havoc *havoc, bool is_first, bool spares_daemon)
{
	int64_t dice = random_between(&havoc->random, spares_daemon ? 2 : 0, 11);

	if (dice < 2)
		end_daemon(havoc);
	else if (dice < 3)
		stop_daemon(havoc, is_first);
	else if (dice < 6)
		stop_another_member(havoc);
	else
		kill_a_member(havoc);
}

static int64_t count_blows(const struct havoc *havoc)
{
	return havoc->n_client_kills + havoc->n_daemon_kills + n_member_stops + n_daemon_stops;
}

/* The last daemon sees a tenth of the blows, so that its baseline means something. */
static void run(struct havoc *havoc, int64_t n_blows)
{
	await_progress(havoc, EVERYONE);
	while (count_blows(havoc) < n_blows) {
		int64_t n_in_burst = random_between(&havoc->random, 1, MAX_BURST);

		for (int64_t i = 0; i < n_in_burst; i++) {
			strike(havoc, i == 0, count_blows(havoc) >= n_blows * 9 / 10);
			usleep((useconds_t)random_between(&havoc->random, 0, MAX_PAUSE_US));
		}
		resume_daemon(havoc);
		await_progress(havoc, places_not_held_up());
		resume_member(havoc);
		await_progress(havoc, EVERYONE);
		ck_assert_int_eq(rig_status("pid"), havoc->daemon);
	}
}

static void print_summary(const struct havoc *havoc)
{
	printf("writers: %" PRId64 " kills; readers: %" PRId64 " kills; both: %" PRId64
	       " stops; daemon: %" PRId64 " kills, %" PRId64 " stops, %" PRId64 " SIGHUPs\n",
	       n_writer_kills, havoc->n_client_kills - n_writer_kills, n_member_stops,
	       havoc->n_daemon_kills, n_daemon_stops, havoc->n_hangups);
	for (int i = 0; i < N_CHANNELS; i++) {
		const struct stream *stream = &havoc->ledger->streams[i];

		printf("%s: %" PRIu64 " frames, %" PRIu64 " discarded; readers got %" PRIu64
		       ", missed %" PRIu64 " and held %" PRIu64 "\n",
		       i == 0 ? "block" : "drop_oldest", stream->n_committed, stream->n_discarded,
		       stream->n_received, stream->n_dropped, stream->n_rechecked);
	}
	printf("%" PRIu64 " joins interrupted, %" PRIu64 " MiB verified\n",
	       havoc->ledger->n_interrupted, havoc->ledger->n_bytes_verified / MIB);
}

TEST(no_frame_is_torn_or_unaccounted_for_and_the_streams_go_on)
{
	struct havoc havoc;

	havoc_init(&havoc, "chaos-member", N_PLACES);
	run(&havoc, havoc_setting("CHAOS_CHANNEL_BLOWS", 100));
	havoc_finish_clients(&havoc);
	print_summary(&havoc);
	havoc_deinit(&havoc);
}
