#include "daemon/tiers/vacancy.h"

#include "daemon/memory/lease.h"
#include "daemon/memory/segments.h"

/* In items of a chore: it may take a system call. */
#define SEGMENT_COST 4

/*
 * A host mapping that the daemon does not know of can be proved. On a GPU only a process that has
 * lost its connection can be, and version->may_be_written stands in for the rest.
 */
static bool has_unknown_user(struct segment *segment)
{
	return device_is_host(segment->heap->device) ? !segment_prove_users(segment)
	                                             : segment->users.n_suspects > 0;
}

/* Returns false if the list is full. */
static bool add_to_share(struct vacancy *vacancy, uint64_t n_bytes)
{
	struct share *share = vacancy->shares, *end = share + vacancy->n_shares;

	while (share < end && share->segment != vacancy->segment)
		share++;
	if (share == vacancy->shares + MAX_SHARES)
		return false;

	vacancy->n_shares += share == end;
	share->segment = vacancy->segment;
	share->n_bytes += n_bytes;
	if (n_bytes > share->longest.n_bytes)
		share->longest = (struct stretch){ vacancy->run_offset, n_bytes };
	return true;
}

/* A segment that holds nothing else goes whole, with its gaps. */
static void end_run(struct vacancy *vacancy)
{
	const struct segment *segment = vacancy->segment;
	uint64_t n_bytes = vacancy->n_run_bytes;

	vacancy->n_run_bytes = 0;
	if (n_bytes == 0)
		return;
	if (!device_is_host(segment->heap->device))
		vacancy->n_gpu_bytes += n_bytes;
	if (!vacancy->heap || segment->heap->device != vacancy->heap->device)
		return;

	if (n_bytes == segment->n_taken_bytes)
		n_bytes = segment_charge(segment);
	else if (add_to_share(vacancy, n_bytes))
		return;
	vacancy->n_gained_bytes += n_bytes;
	if (segment->heap->quota == vacancy->heap->quota)
		vacancy->n_own_bytes += n_bytes;
}

static void count_storage(struct vacancy *vacancy, const struct storage *storage,
                          struct chores *chores)
{
	vacancy->n_refs += storage->n_refs;
	vacancy->has_writers |= storage->n_writers > 0;
	vacancy->last_write = MAX(vacancy->last_write, storage->last_write);
	if (storage->n_bytes > 0 && storage->range.segment != vacancy->segment) {
		end_run(vacancy);
		vacancy->segment = storage->range.segment;
		vacancy->run_offset = storage->range.offset;
		vacancy->has_suspects |= has_unknown_user(storage->range.segment);
		chores_spend(chores, SEGMENT_COST);
	}
	vacancy->n_run_bytes += align_up(storage->n_bytes, RANGE_ALIGNMENT);
}

bool vacancy_step(struct vacancy *vacancy, struct chores *chores)
{
	const struct bundle *bundle = vacancy->bundle;

	/* At every step, as a holder of the bundle could take a tensor that has been seen. */
	vacancy->is_held |= bundle->object.n_refs > 1 + bundle->n_pins;
	vacancy->has_writers |= bundle->n_writers > 0;
	while (vacancy->n_entries_seen < bundle_count(bundle)) {
		size_t entry = vacancy->n_entries_seen;

		if (!chores_spend(chores, 1))
			return false;
		vacancy->n_entries_seen++;
		if (entry_is_first(&bundle->manifest, entry, &vacancy->n_storages_seen))
			count_storage(vacancy, placement_at(&bundle->placement, entry), chores);
	}
	end_run(vacancy);
	vacancy->is_held |= vacancy->has_suspects ||
	                    vacancy->n_refs > bundle_count(bundle) + vacancy->n_other_refs;
	return true;
}
