#include "daemon/tiers/selection.h"

#include <stdlib.h>

#include "daemon/store/spares.h"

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

static void need_meet(struct need *need, struct need gain)
{
	*need = (struct need){ lack(need->n_bytes, gain.n_bytes),
		               lack(need->n_own_bytes, gain.n_own_bytes) };
}

bool need_is_met(struct need need)
{
	return need.n_bytes == 0 && need.n_own_bytes == 0;
}

static bool is_on_host(const struct selection *selection)
{
	return device_is_host(selection->asking->heap->device);
}

struct need need_of(const struct allocation *allocation)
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

void selection_clear(struct selection *selection)
{
	struct tally *tally;

	while ((tally = table_first(&selection->tallies))) {
		table_remove(&selection->tallies, &tally->link);
		free(tally);
	}
	while (selection->victims)
		drop_victim(&selection->victims);
	while (selection->caches)
		drop_victim(&selection->caches);
}

/* One that is on its way to the host may be the very one that is asking for room there. */
bool selection_may_take(const struct selection *selection, const struct version *version)
{
	enum tier lowest = is_on_host(selection) ? TIER_DISK : TIER_HOST;

	if (version->move)
		return version->move->to >= lowest;
	return version->policy.evict != EVICTION_NEVER && version->n_readers == 0 &&
	       !version->has_lost_writer;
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

struct version *selection_first(struct selection *selection)
{
	const struct victim *victim = first_of_use(&selection->victims);

	victim = victim ? victim : first_of_use(&selection->caches);
	return victim ? victim->version : NULL;
}

void selection_pass(struct selection *selection)
{
	struct victim **list = selection->victims ? &selection->victims : &selection->caches;

	need_meet(&selection->need, (*list)->gain);
	drop_victim(list);
}

/* Whether the tiers below have room for it, beside what the plan moves there already. */
static bool has_way_down(struct selection *selection, const struct name *name)
{
	uint64_t n_bytes = name->bundle->placement.n_bytes;
	struct store *store = selection->store;

	if (version_is_cache(name->version) || name->version->move)
		return true;
	if (selection->takes_only_caches)
		return false;
	if (!is_on_host(selection) && selection->vacancy.n_gpu_bytes <= selection->n_host_bytes) {
		selection->n_host_bytes -= selection->vacancy.n_gpu_bytes;
		return true;
	}
	if (!store->folder)
		return false;
	if (name->stored)
		return true;

	if (name->publisher->uid == selection->refused_uid && n_bytes >= selection->n_refused_bytes)
		return false;

	chores_spend(&store->chores, SPARES_COST);
	if (!spares_would_make_room(store, name->publisher->uid,
	                            selection->n_disk_bytes + n_bytes)) {
		selection->refused_uid = name->publisher->uid;
		selection->n_refused_bytes = n_bytes;
		return false;
	}
	selection->n_disk_bytes += n_bytes;
	return true;
}

static bool is_own(const struct selection *selection, const struct share *share)
{
	return share->segment->heap->quota == selection->asking->heap->quota;
}

static bool has_own_memory(const struct selection *selection)
{
	for (size_t i = 0; i < selection->vacancy.n_shares; i++)
		if (is_own(selection, &selection->vacancy.shares[i]))
			return true;
	return selection->vacancy.n_own_bytes > 0;
}

/* NULL if there is no memory. */
static struct tally *get_tally(struct selection *selection, uint64_t id)
{
	struct tally *tally = table_find(&selection->tallies, &id, sizeof(id));
	struct error ignored;

	if (tally || !(tally = calloc(1, sizeof(*tally))))
		return tally;
	tally->segment_id = id;
	if (table_add(&selection->tallies, &tally->link, &tally->segment_id, sizeof(id),
	              &ignored) == 0)
		return tally;
	free(tally);
	return NULL;
}

/* Part of a segment is of use only if all of it goes, it is trimmed, or the gap will do. */
static void count_share(struct selection *selection, const struct share *share,
                        struct victim *victim)
{
	const struct segment *segment = share->segment;
	struct tally *tally = get_tally(selection, segment->id);
	uint64_t n_left, n_gained = 0;
	bool fits;

	if (!tally)
		return;

	if (tally->gap.offset + tally->gap.n_bytes == share->longest.offset)
		tally->gap.n_bytes += share->longest.n_bytes;
	else
		tally->gap = share->longest;
	fits = allocation_would_take_gap(selection->asking, segment, tally->gap.n_bytes);
	tally->n_bytes += share->n_bytes;
	n_left = lack(segment->n_taken_bytes, tally->n_bytes);
	if (fits && selection->asking->n_later_bytes == 0)
		n_gained = MAX(selection->need.n_bytes, selection->need.n_own_bytes);
	else if (n_left == 0)
		n_gained = lack(segment_charge(segment), tally->n_gained_bytes);
	else if (fits || trimmer_would_trim(segment, n_left))
		n_gained = lack(tally->n_bytes, tally->n_gained_bytes);

	tally->n_gained_bytes += n_gained;
	victim->tallies[victim->n_tallies++] = tally;
	victim->gain.n_bytes += n_gained;
	victim->gain.n_own_bytes += is_own(selection, share) ? n_gained : 0;
}

/* Another user's memory counts only towards what the device lacks beyond the owner's own lack. */
static void consider(struct selection *selection)
{
	struct need gain = { selection->vacancy.n_gained_bytes, selection->vacancy.n_own_bytes };
	struct version *version = selection->candidate;
	const struct name *name = names_get_by_version(&selection->store->names, version);
	struct victim *victim;

	selection->has_met_holder |= selection->vacancy.is_held;
	selection->has_met_suspects |= selection->vacancy.has_suspects;
	if (!name || name->bundle != selection->bundle ||
	    (selection->vacancy.is_held && !version->move) ||
	    (!has_own_memory(selection) &&
	     selection->unplanned.n_bytes <= selection->unplanned.n_own_bytes))
		return;
	if (!has_way_down(selection, name)) {
		if (!*selection->stuck.chars)
			selection->stuck = text_quote(version->name);
		return;
	}
	victim = malloc(sizeof(*victim) + selection->vacancy.n_shares * sizeof(struct tally *));
	if (!victim)
		return;

	*victim = (struct victim){ .version = version_ref(version), .gain = gain };
	DL_APPEND(*(version_is_cache(version) ? &selection->caches : &selection->victims), victim);
	for (size_t i = 0; i < selection->vacancy.n_shares; i++)
		count_share(selection, &selection->vacancy.shares[i], victim);
	need_meet(&selection->unplanned, victim->gain);
}

/* Returns false if none is left. */
static bool take_candidate(struct selection *selection)
{
	struct version *version = version_of_use(lru_take(&selection->cursor));
	int64_t until_ms = selection->asking->evicts_until_ms;
	const struct name *name;

	if (!version || (until_ms && version->last_use_ms > until_ms))
		return false;

	name = names_get_by_version(&selection->store->names, version);
	selection->has_met_holder |= version->n_readers > 0;
	if (selection_may_take(selection, version) &&
	    bundle_is_on(name->bundle, selection->asking->heap->device)) {
		selection->candidate = version_ref(version);
		selection->bundle = bundle_pin(name->bundle);
		selection->vacancy = (struct vacancy){ selection->bundle,
			                               .heap = selection->asking->heap };
	}
	return true;
}

static bool step(struct chore *chore)
{
	struct selection *selection = CONTAINER_OF(chore, struct selection, chore);
	struct chores *chores = &selection->store->chores;

	while (!need_is_met(selection->unplanned)) {
		if (!chores_spend(chores, CANDIDATE_COST))
			return false;
		if (!selection->candidate && !take_candidate(selection))
			break;
		if (!selection->candidate)
			continue;
		if (!vacancy_step(&selection->vacancy, chores))
			return false;
		consider(selection);
		version_unref(selection->candidate);
		bundle_unpin(selection->bundle);
		selection->candidate = NULL;
	}
	lru_remove(&selection->cursor);
	selection->done(selection);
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

void selection_start(struct selection *selection)
{
	selection->unplanned = selection->need;
	selection->stuck = (struct text){ "" };
	selection->chore.step = step;
	selection->n_host_bytes = is_on_host(selection) ? 0 : count_host_room(selection->store);
	selection->n_disk_bytes = 0;
	selection->n_refused_bytes = UINT64_MAX;
	lru_begin(&selection->store->names.uses, &selection->cursor);
	chores_queue(&selection->store->chores, &selection->chore);
}
