#include "daemon/memory/lease.h"

#include <stdlib.h>
#include <utlist.h>

#include "daemon/memory/segments.h"

struct lease {
	struct table_link link;
	struct leaseholder *holder;
	struct segment *segment;
	uint64_t count;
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

static int take(struct leaseholder *holder, struct segment *segment, uint64_t count,
                struct error *error)
{
	struct lease *lease = table_find(&holder->leases, &segment->id, sizeof(segment->id));

	if (lease) {
		lease->count += count;
		return 0;
	}

	lease = malloc(sizeof(*lease));
	if (!lease)
		return error_no_memory(error);
	*lease = (struct lease){ .holder = holder, .segment = segment, .count = count };
	if (table_add(&holder->leases, &lease->link, &segment->id, sizeof(segment->id), error) <
	    0) {
		free(lease);
		return -1;
	}
	DL_APPEND(segment->leases, lease);
	return 0;
}

int lease_take(struct leaseholder *holder, struct segment *segment, struct error *error)
{
	return take(holder, segment, 1, error);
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
		    take(child, lease->segment, lease->count, error) < 0)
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

void leaseholder_clear(struct leaseholder *holder, bool dead)
{
	struct lease *lease;

	while ((lease = table_first(&holder->leases))) {
		lease->segment->retired |= !dead;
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
