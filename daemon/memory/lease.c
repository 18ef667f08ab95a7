#include "daemon/memory/lease.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/memory/segments.h"

struct lease {
	struct table_link link;
	struct leaseholder *holder;
	struct segment *segment;
	uint64_t count;
	bool writable;
	bool recalled;
	struct lease *prev, *next; /* of the segment */
};

static void lease_free(struct lease *lease)
{
	if (!lease->holder->recall)
		lease->segment->n_suspects--;
	DL_DELETE(lease->segment->leases, lease);
	table_remove(&lease->holder->leases, &lease->link);
	free(lease);
}

static void lease_end(struct lease *lease)
{
	struct segment *segment = lease->segment;

	lease_free(lease);
	segment_review(segment);
}

static int take(struct leaseholder *holder, struct segment *segment, uint64_t count, bool writable,
                struct error *error)
{
	struct lease *lease = table_find(&holder->leases, &segment->id, sizeof(segment->id));

	if (!lease) {
		lease = malloc(sizeof(*lease));
		if (!lease)
			return error_no_memory(error);
		*lease = (struct lease){ .holder = holder, .segment = segment };
		if (table_add(&holder->leases, &lease->link, &segment->id, sizeof(segment->id),
		              error) < 0) {
			free(lease);
			return -1;
		}
		DL_APPEND(segment->leases, lease);
	}
	lease->count += count;
	lease->writable |= writable;
	return 0;
}

/* An IPC handle has no read-only mapping. */
int lease_take(struct leaseholder *holder, struct segment *segment, bool writable,
               struct error *error)
{
	return take(holder, segment, 1, writable || segment->memory.shared.sharing == SHARING_IPC,
	            error);
}

void lease_return(struct leaseholder *holder, uint64_t segment_id)
{
	struct lease *lease = table_find(&holder->leases, &segment_id, sizeof(segment_id));

	if (lease && --lease->count == 0)
		lease_end(lease);
}

int leaseholder_clone(struct leaseholder *child, const struct leaseholder *parent,
                      struct error *error)
{
	for (const struct lease *lease = table_first(&parent->leases); lease;
	     lease = table_next(&lease->link))
		if (device_is_host(lease->segment->heap->device) &&
		    take(child, lease->segment, lease->count, lease->writable, error) < 0)
			return -1;
	return 0;
}

void leaseholder_retire(struct leaseholder *holder)
{
	for (struct lease *lease = table_first(&holder->leases); lease;
	     lease = table_next(&lease->link)) {
		lease->segment->retired |= device_is_host(lease->segment->heap->device);
		segment_review(lease->segment);
	}
}

void leaseholder_suspect(struct leaseholder *holder)
{
	struct lease *next;

	holder->recall = NULL;
	for (struct lease *lease = table_first(&holder->leases); lease; lease = next) {
		next = table_next(&lease->link);
		lease->segment->n_suspects++;
		segment_review(lease->segment);
	}
}

/*
 * The driver stops a process's kernels only at the last close of its descriptors, which forked
 * children hold too, and under MPS later still. Nothing tells the daemon when that is.
 */
static bool may_write_after_death(const struct lease *lease)
{
	return lease->writable && !device_is_host(lease->segment->heap->device);
}

void leaseholder_clear(struct leaseholder *holder, bool dead)
{
	struct lease *lease;

	while ((lease = table_first(&holder->leases))) {
		lease->segment->retired |= !dead || may_write_after_death(lease);
		lease_end(lease);
	}
}

void leases_recall(struct segment *segment)
{
	struct lease *lease;
	struct lease *next;

	/*
	 * A mapped descriptor keeps its memory by itself. Freeing under an IPC handle is
	 * undefined.
	 */
	DL_FOREACH_SAFE(segment->leases, lease, next) {
		if (lease->holder->recall && !lease->recalled)
			lease->holder->recall(lease->holder, segment->id);
		lease->recalled = true;
		if (!lease->holder->recall && segment->memory.shared.sharing != SHARING_IPC)
			lease_free(lease);
	}
}
