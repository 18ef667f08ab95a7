#include "daemon/tiers/room.h"

/* Others may take what was freed for it, or open what was to go. */
#define MAX_PLANS 64
/* After a restart, clients keep idle mappings of the last daemon's for 2 s. */
#define SETTLING_MS 3000

static struct room *room_of(struct selection *selection)
{
	return CONTAINER_OF(selection, struct room, selection);
}

/* The others try again too, as what was freed may be enough for them, or gone. */
static void answer(struct room *room, void (*how)(struct allocation *allocation))
{
	struct allocation *asking = room->asking, *waiting = room->waiting;
	struct allocation *allocation, *next;

	selection_clear(&room->selection);
	room->asking = room->waiting = NULL;
	how(asking);
	DL_FOREACH_SAFE(waiting, allocation, next)
		allocation_retry(allocation);
}

/* The memory of one that is on its way home is not a name's yet, nor a client's. */
static void name_arrival(const struct room *room, struct error *error)
{
	struct text device = device_text(room->asking->heap->device);
	struct progress *progress;

	DL_FOREACH(room->movers->running, progress) {
		const struct mover *mover = CONTAINER_OF(progress, struct mover, state.progress);

		if (mover->state.to == TIER_HOME &&
		    &mover->rebuild.creation.allocation != room->asking &&
		    strcmp(mover->state.destination.chars, device.chars) == 0) {
			error_append(error, "; %s is being brought back there too",
			             text_quote(mover->version->name).chars);
			return;
		}
	}
}

static void give_up(struct room *room)
{
	const struct selection *selection = &room->selection;
	uint64_t n_planned = selection->need.n_bytes - selection->unplanned.n_bytes;
	struct error *error = &room->asking->job.error;

	if (room->obstacle.code)
		error_append(error, "; %s", room->obstacle.message);
	else if (*selection->stuck.chars)
		error_append(error, "; %s could be evicted, but %s", selection->stuck.chars,
		             selection->store->folder
		                     ? "the limits on the disk leave no room for it"
		                     : "the daemon has no --state-dir");
	else if (n_planned > 0)
		error_append(error, "; evicting idle names would free only %s",
		             text_size(n_planned).chars);
	name_arrival(room, error);
	answer(room, allocation_give_up);
}

static void move_next(struct room *room)
{
	struct version *version = selection_first(&room->selection);
	const struct device *device = room->asking->heap->device;
	struct descent descent = { .reason = "to make room" };
	struct store *store = room->movers->store;
	struct name *name = version ? names_get_by_version(&store->names, version) : NULL;

	if (!name || !name->bundle || !bundle_is_on(name->bundle, device) ||
	    !selection_may_take(&room->selection, version)) {
		answer(room, allocation_retry);
		return;
	}

	descent.fallback = version_is_cache(version) ? TIER_NONE
	                   : store->folder           ? TIER_DISK
	                                             : TIER_HOME;
	descent.to = device_is_host(device) ? descent.fallback : TIER_HOST;
	if (version->move)
		DL_APPEND(version->move->waiters, &room->moved);
	else if (descent.to == TIER_HOME)
		answer(room, allocation_retry);
	else
		descent_start(room->movers, name, descent, &room->moved);
}

/* After a failure of the disk or of a device, caches may still be enough. */
static void on_moved(struct waiter *moved, const struct error *failure)
{
	struct room *room = CONTAINER_OF(moved, struct room, moved);

	if (!failure) {
		selection_pass(&room->selection);
		move_next(room);
	} else if (failure->code == ERROR_CONFLICT) {
		answer(room, allocation_retry);
	} else if (room->selection.takes_only_caches) {
		give_up(room);
	} else {
		room->obstacle = *failure;
		room->selection.takes_only_caches = true;
		selection_clear(&room->selection);
		selection_start(&room->selection);
	}
}

static void on_pause_over(evutil_socket_t fd UNUSED, short events UNUSED, void *room)
{
	answer(room, allocation_retry);
}

/* Returns whether it waits for holders that may have gone already, or for mappings that will. */
static bool pause_for_holders(struct room *room)
{
	const struct selection *selection = &room->selection;
	bool is_worth_it = (selection->has_met_holder && room->asking->n_plans == 1) ||
	                   (selection->has_met_suspects && now_ms() < room->start_ms + SETTLING_MS);

	return is_worth_it && !room->movers->is_stopping &&
	       event_base_once(selection->store->devices->base, -1, EV_TIMEOUT, on_pause_over, room,
	                       &(struct timeval){ .tv_usec = HOLDER_PAUSE_US }) == 0;
}

static void on_selected(struct selection *selection)
{
	struct room *room = room_of(selection);

	if (need_is_met(selection->unplanned))
		move_next(room);
	else if (!pause_for_holders(room))
		give_up(room);
}

static void make_room(struct reclaimer *reclaimer, struct allocation *allocation)
{
	struct room *room = CONTAINER_OF(reclaimer, struct room, reclaimer);
	struct need need = need_of(allocation);

	if (need_is_met(need) || allocation->n_plans >= MAX_PLANS) {
		allocation_give_up(allocation);
	} else if (room->asking) {
		DL_APPEND(room->waiting, allocation);
	} else {
		allocation->n_plans++;
		room->asking = allocation;
		room->obstacle.code = ERROR_NONE;
		room->selection = (struct selection){ room->movers->store, allocation, need,
			                              .done = on_selected };
		selection_start(&room->selection);
	}
}

static bool is_of_use(const struct reclaimer *reclaimer)
{
	const struct movers *movers = CONTAINER_OF(reclaimer, struct room, reclaimer)->movers;

	return !movers->is_stopping && movers->store->names.uses;
}

void room_init(struct room *room, struct movers *movers, struct allocator *allocator)
{
	*room = (struct room){ .reclaimer = { is_of_use, make_room },
		               .movers = movers,
		               .start_ms = now_ms(),
		               .moved.done = on_moved };
	allocator->reclaimer = &room->reclaimer;
}
