#include "daemon/memory/leaseholder.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "daemon/memory/segments.h"

#define MANY_MAPPINGS 16
/* In items of a chore: each takes a system call or two. */
#define LEASE_COST 4

static void lease_end(struct lease *lease)
{
	struct segment *segment = lease->segment;

	lease_free(lease);
	segment_review(segment);
}

/*
 * The kernel walks all of a segment's locks for each new one, so many mappings share a descriptor.
 */
static int export_leased(struct leaseholder *holder, struct segment *segment, bool writable,
                         struct memory_export *export, struct error *error)
{
	struct last_export *last = &holder->last_export;

	if (!last->lease || last->lease->segment != segment || last->writable != writable)
		return segment->memory.device->ops->export(&segment->memory, writable, export,
		                                           error);

	*export = last->export;
	export->fd = fcntl(export->fd, F_DUPFD_CLOEXEC, 0);
	return export->fd < 0 ? error_errno(error, errno, "the daemon cannot pass a segment on")
	                      : 0;
}

static void remember_export(struct leaseholder *holder, struct lease *lease, bool writable,
                            const struct memory_export *export)
{
	struct last_export *last = &holder->last_export;

	if (lease->count < MANY_MAPPINGS || (last->lease == lease && last->writable == writable))
		return;

	leaseholder_forget_export(holder);
	*last = (struct last_export){ lease, writable, *export };
	last->export.fd = fcntl(export->fd, F_DUPFD_CLOEXEC, 0);
	if (last->export.fd < 0)
		last->lease = NULL;
}

int leaseholder_export(struct leaseholder *holder, struct segment *segment, bool writable,
                       struct memory_export *export, struct error *error)
{
	if (export_leased(holder, segment, writable, export, error) < 0)
		return -1;

	/* An IPC handle has no read-only mapping. */
	if (lease_take(holder, segment, export->fd, writable || export->sharing == SHARING_IPC,
	               error) < 0) {
		if (export->fd >= 0)
			close(export->fd);
		return -1;
	}
	remember_export(holder, table_find(&holder->leases, &segment->id, sizeof(segment->id)),
	                writable, export);
	return 0;
}

void leaseholder_return(struct leaseholder *holder, uint64_t segment_id)
{
	struct lease *lease = table_find(&holder->leases, &segment_id, sizeof(segment_id));

	if (lease && --lease->count == 0)
		lease_end(lease);
}

static bool is_inherited_by_fork(const struct lease *lease)
{
	return device_is_host(lease->segment->heap->device);
}

int leaseholder_inherit(struct leaseholder *child, const struct lease *lease, struct error *error)
{
	return is_inherited_by_fork(lease) ? lease_copy(child, lease, error) : 0;
}

void leaseholder_doubt(struct leaseholder *holder)
{
	struct lease *next;

	for (struct lease *lease = table_first(&holder->leases); lease; lease = next) {
		next = table_next(&lease->link);
		if (is_inherited_by_fork(lease))
			segment_doubt_users(lease->segment);
		segment_review(lease->segment);
	}
}

void leaseholder_close(struct leaseholder *holder)
{
	holder->recall = NULL;
	leaseholder_forget_export(holder);
}

bool leaseholder_suspect(struct leaseholder *holder, struct chores *chores)
{
	if (!holder->unsuspected.table)
		table_cursor_init(&holder->unsuspected, &holder->leases);
	while (holder->unsuspected.link) {
		struct lease *lease;

		if (!chores_spend(chores, LEASE_COST))
			return false;
		lease = table_cursor_take(&holder->unsuspected);
		lease->is_suspect = true;
		lease->segment->users.n_suspects++;
		segment_review(lease->segment);
	}
	return true;
}

/*
 * The driver stops a process's kernels only at the last close of its descriptors, which forked
 * children hold too, and under MPS later still. Nothing tells the daemon when that is.
 */
static bool may_write_after_death(const struct lease *lease)
{
	return lease->writable && !device_is_host(lease->segment->heap->device);
}

bool leaseholder_clear(struct leaseholder *holder, bool are_unmapped, struct chores *chores)
{
	struct lease *lease;

	while ((lease = table_first(&holder->leases))) {
		if (!chores_spend(chores, LEASE_COST))
			return false;
		if (!are_unmapped || may_write_after_death(lease) || lease_has_unknown_heir(lease))
			segment_doubt_users(lease->segment);
		lease_end(lease);
	}
	return true;
}

uint64_t leaseholder_count_stranded(const struct leaseholder *holder, const struct device *device)
{
	uint64_t n_bytes = 0;

	for (const struct lease *lease = table_first(&holder->leases); lease;
	     lease = table_next(&lease->link)) {
		const struct segment *segment = lease->segment;

		if ((!device || device == segment->heap->device) && !segment->loan &&
		    (!holder->recall || segment->use == SEGMENT_CLOSING))
			n_bytes += segment_charge(segment) - segment->n_taken_bytes;
	}
	return n_bytes;
}
