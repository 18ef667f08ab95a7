#include "daemon/tiers/room.h"

#include <stdlib.h>

#include "daemon/store/spares.h"

/* Others may take what was freed for it, or open what was to go. */
#define MAX_PLANS 64
/* A GPU's driver may count this much as free, and not give it out. */
#define DRIVER_SLACK_BYTES (32 * MIB)
/* About a millisecond of looking. */
#define MAX_VERSIONS 8192
/* In items of a chore. */
#define CANDIDATE_COST 8
#define SPARES_COST 256

/* What the plan takes out of a segment that several hold, and what that would free. */
struct tally {
	struct table_link link;
	uint64_t segment_id;
	uint64_t n_bytes, n_gained_bytes;
	struct stretch gap; /* that the last of them would leave */
};

struct victim {
	struct version *version;
	struct need gain;
	struct victim *prev, *next;
	size_t n_tallies;
	const struct tally *tallies[];
};

static uint64_t lack(uint64_t n_bytes, uint64_t n_free)
{
	return n_bytes - MIN(n_bytes, n_free);
}

static void meet(struct need *need, struct need gain)
{
	*need = (struct need){ lack(need->n_bytes, gain.n_bytes),
		               lack(need->n_own_bytes, gain.n_own_bytes) };
}

static bool is_met(struct need need)
{
	return need.n_bytes == 0 && need.n_own_bytes == 0;
}

static struct store *store_of(const struct room *room)
{
	return room->movers->store;
}

static bool is_on_host(const struct room *room)
{
	return device_is_host(room->asking->heap->device);
}

/* It is met, if no eviction could help. */
static struct need find_need(const struct allocation *allocation)
{
	const struct segments *segments = allocation->heap->segments;
	uint64_t n_bytes = allocation_count_needed(allocation);
	uint64_t n_free = allocation->n_device_free;
	uint64_t n_lacking = lack(n_bytes + allocation->n_headroom_bytes, n_free);

	if (n_bytes > MIN(segments->bytes_limit, segments->user_bytes_limit))
		return (struct need){ 0 };
	if (n_lacking == 0 && !device_is_host(allocation->heap->device))
		n_lacking = n_free < n_bytes + DRIVER_SLACK_BYTES;
	return (struct need){ MAX(n_lacking, lack(n_bytes, segments_left_on_device(segments))),
		              lack(n_bytes, segments_left_for_owner(allocation->heap)) };
}

static void drop_victim(struct victim **list)
{
	struct victim *victim = *list;

	DL_DELETE(*list, victim);
	version_unref(victim->version);
	free(victim);
}

static void forget_plan(struct room *room)
{
	struct tally *tally;

	while ((tally = table_first(&room->tallies))) {
		table_remove(&room->tallies, &tally->link);
		free(tally);
	}
	while (room->victims)
		drop_victim(&room->victims);
	while (room->caches)
		drop_victim(&room->caches);
}

/* The others try again too, as what was freed may be enough for them, or gone. */
static void answer(struct room *room, void (*how)(struct allocation *allocation))
{
	struct allocation *asking = room->asking, *waiting = room->waiting;
	struct allocation *allocation, *next;

	forget_plan(room);
	room->asking = room->waiting = NULL;
	how(asking);
	DL_FOREACH_SAFE(waiting, allocation, next)
		allocation_retry(allocation);
}

static void give_up(struct room *room)
{
	struct error *error = &room->asking->job.error;
	uint64_t n_planned = room->need.n_bytes - room->unplanned.n_bytes;

	if (room->obstacle.code)
		error_append(error, "; %s", room->obstacle.message);
	else if (*room->stuck.chars)
		error_append(error, "; %s could be evicted, but %s", room->stuck.chars,
		             store_of(room)->folder ? "the limits on the disk leave no room for it"
		                                    : "the daemon has no --state-dir");
	else if (n_planned > 0)
		error_append(error, "; evicting idle names would free only %s",
		             text_size(n_planned).chars);
	answer(room, allocation_give_up);
}

/* One that is on its way to the host may be the very one that is asking for room there. */
static bool may_go(const struct room *room, const struct version *version)
{
	enum tier lowest = is_on_host(room) ? TIER_DISK : TIER_HOST;

	if (version->move)
		return version->move->to >= lowest;
	return version->policy.evict != EVICTION_NEVER && version->n_readers == 0 &&
	       !version->has_lost_writer;
}

static void plan(struct room *room);
static void move_next(struct room *room);

/* After a failure of the disk or of a device, caches may still be enough. */
static void on_moved(struct waiter *moved, const struct error *failure)
{
	struct room *room = CONTAINER_OF(moved, struct room, moved);
	struct victim **list = room->victims ? &room->victims : &room->caches;
	bool is_first_obstacle = !room->obstacle.code;

	if (!failure) {
		meet(&room->need, (*list)->gain);
		drop_victim(list);
		move_next(room);
	} else if (failure->code == ERROR_CONFLICT) {
		answer(room, allocation_retry);
	} else {
		room->obstacle = *failure;
		forget_plan(room);
		(is_first_obstacle ? plan : give_up)(room);
	}
}

static bool frees_anything(const struct victim *victim)
{
	for (size_t i = 0; i < victim->n_tallies; i++)
		if (victim->tallies[i]->n_gained_bytes > 0)
			return true;
	return victim->gain.n_bytes > 0;
}

/* It spares those whose segments would stay reserved. */
static const struct victim *first_of_use(struct victim **list)
{
	while (*list && !frees_anything(*list))
		drop_victim(list);
	return *list;
}

static void move_next(struct room *room)
{
	const struct victim *victim = first_of_use(&room->victims) ? room->victims
	                                                           : first_of_use(&room->caches);
	struct descent descent = { .reason = "to make room" };
	struct store *store = store_of(room);
	struct version *version;
	enum tier below;
	struct name *name;

	if (!victim) {
		answer(room, allocation_retry);
		return;
	}

	version = victim->version;
	name = names_get_by_version(&store->names, version);
	below = version_is_cache(version) ? TIER_NONE : store->folder ? TIER_DISK : TIER_HOME;
	descent.to = is_on_host(room) ? below : TIER_HOST;
	descent.fallback = below;
	if (!name || !name->bundle || !bundle_is_on(name->bundle, room->asking->heap->device) ||
	    !may_go(room, version) || (!version->move && descent.to == TIER_HOME))
		answer(room, allocation_retry);
	else if (version->move)
		DL_APPEND(version->move->waiters, &room->moved);
	else
		descent_start(room->movers, name, descent, &room->moved);
}

/* Whether the tiers below have room for it, beside what the plan moves there already. */
static bool has_way_down(struct room *room, const struct name *name)
{
	uint64_t n_bytes = name->bundle->placement.n_bytes;
	struct store *store = store_of(room);

	if (version_is_cache(name->version) || name->version->move)
		return true;
	if (room->obstacle.code)
		return false;
	if (!is_on_host(room) && room->vacancy.n_gpu_bytes <= room->n_host_bytes) {
		room->n_host_bytes -= room->vacancy.n_gpu_bytes;
		return true;
	}
	if (!store->folder)
		return false;
	if (name->stored)
		return true;

	if (name->publisher->uid == room->refused_uid && n_bytes >= room->n_refused_bytes)
		return false;

	chores_spend(&store->chores, SPARES_COST);
	if (!spares_would_make_room(store, name->publisher->uid, room->n_disk_bytes + n_bytes)) {
		room->refused_uid = name->publisher->uid;
		room->n_refused_bytes = n_bytes;
		return false;
	}
	room->n_disk_bytes += n_bytes;
	return true;
}

static bool is_own(const struct room *room, const struct share *share)
{
	return share->segment->heap->quota == room->asking->heap->quota;
}

static bool has_own_memory(const struct room *room)
{
	for (size_t i = 0; i < room->vacancy.n_shares; i++)
		if (is_own(room, &room->vacancy.shares[i]))
			return true;
	return room->vacancy.n_own_bytes > 0;
}

/* NULL if there is no memory. */
static struct tally *get_tally(struct room *room, uint64_t id)
{
	struct tally *tally = table_find(&room->tallies, &id, sizeof(id));
	struct error ignored;

	if (tally || !(tally = calloc(1, sizeof(*tally))))
		return tally;
	tally->segment_id = id;
	if (table_add(&room->tallies, &tally->link, &tally->segment_id, sizeof(id), &ignored) == 0)
		return tally;
	free(tally);
	return NULL;
}

/* Part of a segment is of use only if all of it goes, it is trimmed, or the gap will do. */
static void count_share(struct room *room, const struct share *share, struct victim *victim)
{
	const struct segment *segment = share->segment;
	struct tally *tally = get_tally(room, segment->id);
	uint64_t n_left, n_gained = 0;
	bool fits;

	if (!tally)
		return;

	if (tally->gap.offset + tally->gap.n_bytes == share->longest.offset)
		tally->gap.n_bytes += share->longest.n_bytes;
	else
		tally->gap = share->longest;
	fits = allocation_would_take_gap(room->asking, segment, tally->gap.n_bytes);
	tally->n_bytes += share->n_bytes;
	n_left = lack(segment->n_taken_bytes, tally->n_bytes);
	if (fits && room->asking->n_later_bytes == 0)
		n_gained = MAX(room->need.n_bytes, room->need.n_own_bytes);
	else if (n_left == 0)
		n_gained = lack(segment_charge(segment), tally->n_gained_bytes);
	else if (fits || trimmer_would_trim(segment, n_left))
		n_gained = lack(tally->n_bytes, tally->n_gained_bytes);

	tally->n_gained_bytes += n_gained;
	victim->tallies[victim->n_tallies++] = tally;
	victim->gain.n_bytes += n_gained;
	victim->gain.n_own_bytes += is_own(room, share) ? n_gained : 0;
}

/* Another user's memory counts only towards what the device lacks beyond the owner's own lack. */
static void consider(struct room *room)
{
	struct need gain = { room->vacancy.n_gained_bytes, room->vacancy.n_own_bytes };
	struct version *version = room->candidate;
	const struct name *name = names_get_by_version(&store_of(room)->names, version);
	struct victim *victim;

	if (!name || name->bundle != room->bundle || (room->vacancy.is_held && !version->move) ||
	    (!has_own_memory(room) && room->unplanned.n_bytes <= room->unplanned.n_own_bytes))
		return;
	if (!has_way_down(room, name)) {
		if (!*room->stuck.chars)
			room->stuck = text_quote(version->name);
		return;
	}
	victim = malloc(sizeof(*victim) + room->vacancy.n_shares * sizeof(struct tally *));
	if (!victim)
		return;

	*victim = (struct victim){ .version = version_ref(version), .gain = gain };
	DL_APPEND(*(version_is_cache(version) ? &room->caches : &room->victims), victim);
	for (size_t i = 0; i < room->vacancy.n_shares; i++)
		count_share(room, &room->vacancy.shares[i], victim);
	meet(&room->unplanned, victim->gain);
}

/* Returns false if none is left. */
static bool take_candidate(struct room *room)
{
	struct version *version = version_of_use(lru_take(&room->cursor));
	int64_t until_ms = room->asking->evicts_until_ms;
	const struct name *name;

	if (!version || (until_ms && version->last_use_ms > until_ms))
		return false;

	name = names_get_by_version(&store_of(room)->names, version);
	if (may_go(room, version) && bundle_is_on(name->bundle, room->asking->heap->device)) {
		room->candidate = version_ref(version);
		room->bundle = bundle_pin(name->bundle);
		room->vacancy = (struct vacancy){ room->bundle, .heap = room->asking->heap };
	}
	return true;
}

static bool planning_step(struct chore *chore)
{
	struct room *room = CONTAINER_OF(chore, struct room, planning);
	struct chores *chores = &store_of(room)->chores;

	while (!is_met(room->unplanned)) {
		if (!chores_spend(chores, CANDIDATE_COST))
			return false;
		if (!room->candidate && !take_candidate(room))
			break;
		if (!room->candidate)
			continue;
		if (!vacancy_step(&room->vacancy, chores))
			return false;
		consider(room);
		version_unref(room->candidate);
		bundle_unpin(room->bundle);
		room->candidate = NULL;
	}
	lru_remove(&room->cursor);
	(is_met(room->unplanned) ? move_next : give_up)(room);
	return true;
}

/* What is free there, and what its idle caches take. */
static uint64_t count_host_room(struct store *store)
{
	const struct allocator *host = store->devices->list[0].allocator;
	uint64_t n_bytes = segments_left_on_device(&host->segments) + host->segments.n_cached_bytes;
	const struct version *version;
	struct lru_link cursor;

	lru_begin(&store->names.uses, &cursor);
	for (int i = 0; i < MAX_VERSIONS && (version = version_of_use(lru_take(&cursor))); i++) {
		const struct bundle *bundle = names_get_by_version(&store->names, version)->bundle;

		if (version_is_cache(version) && version->n_readers == 0 && !version->move &&
		    bundle->placement.home == host->device)
			n_bytes += bundle->placement.n_bytes;
	}
	lru_remove(&cursor);
	return n_bytes;
}

static void plan(struct room *room)
{
	room->unplanned = room->need;
	room->n_host_bytes = is_on_host(room) ? 0 : count_host_room(store_of(room));
	room->n_disk_bytes = 0;
	room->n_refused_bytes = UINT64_MAX;
	lru_begin(&store_of(room)->names.uses, &room->cursor);
	chores_queue(&store_of(room)->chores, &room->planning);
}

static void make_room(struct reclaimer *reclaimer, struct allocation *allocation)
{
	struct room *room = CONTAINER_OF(reclaimer, struct room, reclaimer);
	struct need need = find_need(allocation);

	if (is_met(need) || allocation->n_plans >= MAX_PLANS) {
		allocation_give_up(allocation);
	} else if (room->asking) {
		DL_APPEND(room->waiting, allocation);
	} else {
		allocation->n_plans++;
		room->asking = allocation;
		room->need = need;
		room->obstacle.code = ERROR_NONE;
		room->stuck = (struct text){ "" };
		plan(room);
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
		               .planning.step = planning_step,
		               .moved.done = on_moved };
	allocator->reclaimer = &room->reclaimer;
}
