#include "daemon/service/state.h"

#include "daemon/disk/scan.h"
#include "daemon/persist/notify.h"

#define ASK_EVERY_MS 1000

static uint64_t limit_bytes(const struct limit_option *limit, const struct folder *folder)
{
	double unit = limit->is_percentage ? (double)folder->n_total_bytes / 100 : 1;

	return limit->argument ? (uint64_t)(limit->amount * unit) : UINT64_MAX;
}

int state_init(struct state *state, struct daemon *daemon, const struct options *options,
               bool is_supervised, struct error *error)
{
	struct folder *folder = &state->folder;

	if (!options->state_dir)
		return 0;
	if (claim_init(&state->claim, options->state_dir,
	               is_supervised ? CLAIMANT_DAEMON : CLAIMANT_BOTH, error) < 0)
		return -1;

	folder_init(folder, &state->claim.directory);
	folder->bytes_limit = limit_bytes(&options->disk_limits[0], folder);
	folder->user_bytes_limit = limit_bytes(&options->disk_limits[1], folder);
	daemon->store.folder = folder;
	return folder_start(folder, daemon->devices.base, daemon->devices.list[0].device, error);
}

static void await_idle(const struct state *state, struct daemon *daemon)
{
	uint64_t n_steps = state->folder.n_steps;
	int64_t due_ms = 0;

	while (!tiers_are_idle(&daemon->tiers)) {
		if (now_ms() >= due_ms && state->folder.n_steps != n_steps) {
			notify_send(daemon->recovery.keeper.socket, NOTIFY_MORE_TIME, -1);
			n_steps = state->folder.n_steps;
			due_ms = now_ms() + ASK_EVERY_MS;
		}
		event_base_loop(daemon->devices.base, EVLOOP_ONCE);
	}
}

/* One job may take minutes, and the loop must come round meanwhile. */
static void on_tick(evutil_socket_t fd UNUSED, short events UNUSED, void *argument UNUSED)
{
}

void state_finish(struct state *state, struct daemon *daemon, bool has_served)
{
	struct event *tick = state->folder.writer ? event_new(daemon->devices.base, -1, EV_PERSIST,
	                                                      on_tick, NULL)
	                                          : NULL;

	if (tick)
		event_add(tick, &(struct timeval){ .tv_sec = ASK_EVERY_MS / 1000 });
	tiers_stop(&daemon->tiers);
	await_idle(state, daemon);
	if (has_served) {
		/* This is their last chance, and a name's old bytes count until it is written. */
		state->folder.bytes_limit = state->folder.user_bytes_limit = UINT64_MAX;
		tiers_write_back(&daemon->tiers);
		await_idle(state, daemon);
	}
	if (tick)
		event_free(tick);

	state->is_last = has_served && !daemon->recovery.is_on;
	ceiling_deinit(&daemon->recovery.ceiling, daemon->recovery.version_file.highest);
	if (daemon->store.folder) {
		name_files_settle(&state->folder);
		folder_leave(&state->folder);
	}
}

void state_deinit(struct state *state)
{
	if (state->folder.directory)
		folder_deinit(&state->folder);
	if (state->folder.directory && state->is_last)
		directory_tidy(&state->claim.directory);
	if (state->claim.directory.path)
		claim_deinit(&state->claim);
}
