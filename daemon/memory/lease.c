#include "daemon/memory/lease.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/work/id.h"

static bool has_locks(const struct segment *segment)
{
	return device_is_host(segment->heap->device);
}

static bool is_unlocked(const struct segment *segment, uint64_t first_mark, uint64_t n_marks)
{
	struct flock lock = { .l_type = F_WRLCK,
		              .l_start = (off_t)first_mark,
		              .l_len = (off_t)n_marks };

	return fcntl(segment->memory.shared.fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

int lease_copy(struct leaseholder *holder, const struct lease *original, struct error *error)
{
	struct segment *segment = original->segment;
	struct lease *lease = malloc(sizeof(*lease));

	if (!lease)
		return error_no_memory(error);

	*lease = (struct lease){ .holder = holder,
		                 .segment = segment,
		                 .count = original->count,
		                 .mark = original->mark,
		                 .writable = original->writable };
	if (table_add(&holder->leases, &lease->link, &segment->id, sizeof(segment->id), error) <
	    0) {
		free(lease);
		return -1;
	}
	DL_APPEND(segment->users.leases, lease);
	return 0;
}

int lease_take(struct leaseholder *holder, struct segment *segment, int fd, bool writable,
               struct error *error)
{
	struct lease *lease = table_find(&holder->leases, &segment->id, sizeof(segment->id));
	struct lease first = { .segment = segment,
		               .count = 1,
		               .mark = lease ? lease->mark : id_next(),
		               .writable = writable };
	struct flock lock = { .l_type = F_RDLCK, .l_start = (off_t)first.mark, .l_len = 1 };

	if (has_locks(segment) && fcntl(fd, F_OFD_SETLK, &lock) < 0)
		return error_errno(error, errno, "the daemon cannot lock a segment's descriptor");
	if (!lease)
		return lease_copy(holder, &first, error);

	lease->count++;
	lease->writable |= writable;
	return 0;
}

bool lease_has_unknown_heir(const struct lease *lease)
{
	const struct lease *other;

	if (!has_locks(lease->segment) || is_unlocked(lease->segment, lease->mark, 1))
		return false;
	DL_FOREACH(lease->segment->users.leases, other)
		if (other != lease && other->mark == lease->mark)
			return false;
	return true;
}

void leaseholder_forget_export(struct leaseholder *holder)
{
	if (holder->last_export.lease)
		close(holder->last_export.export.fd);
	holder->last_export.lease = NULL;
}

void lease_free(struct lease *lease)
{
	if (lease->holder->last_export.lease == lease)
		leaseholder_forget_export(lease->holder);
	if (lease->is_suspect)
		lease->segment->users.n_suspects--;
	DL_DELETE(lease->segment->users.leases, lease);
	table_remove(&lease->holder->leases, &lease->link);
	free(lease);
}

void leases_recall(struct segment *segment, bool ends_all)
{
	/*
	 * A mapped descriptor keeps its memory by itself. Freeing under an IPC handle is undefined.
	 */
	bool outlives_daemon = segment->memory.shared.sharing != SHARING_IPC;
	struct lease *lease, *next;

	DL_FOREACH_SAFE(segment->users.leases, lease, next) {
		if (lease->holder->recall && !lease->recalled)
			lease->holder->recall(lease->holder, segment->id);
		lease->recalled = true;
		if (!lease->holder->recall && outlives_daemon)
			segment_doubt_users(segment);
		if (ends_all || (!lease->holder->recall && outlives_daemon))
			lease_free(lease);
	}
}

void segment_doubt_users(struct segment *segment)
{
	if (has_locks(segment))
		segment->users.doubt_before = id_next();
	else
		segment->users.are_unknown = true;
}

bool segment_users_are_known(const struct segment *segment)
{
	const struct segment_users *users = &segment->users;

	return users->n_suspects == 0 && users->doubt_before == 0 && !users->are_unknown;
}

bool segment_prove_users(struct segment *segment)
{
	if (segment->users.doubt_before > 0 && is_unlocked(segment, 0, segment->users.doubt_before))
		segment->users.doubt_before = 0;
	return segment_users_are_known(segment);
}
