#include "client/channel/quarantine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define LOOK_MS 100
/* A process's descriptors are closed one by one, and the driver takes a moment. */
#define GRACE_MS 1000

static struct flock lock_of(short type, uint64_t claimer)
{
	return (struct flock){ .l_type = type,
		               .l_start = (off_t)(claimer & INT64_MAX),
		               .l_len = 1 };
}

int quarantine_init(struct quarantine *quarantine, const struct ring *ring, int fd,
                    uint64_t claimer, struct error *error)
{
	struct flock lock = lock_of(F_RDLCK, claimer);

	*quarantine = (struct quarantine){ .fd = fd };
	if (claimer && fcntl(fd, F_OFD_SETLK, &lock) < 0)
		return error_errno(error, errno, "cannot lock the ring");
	quarantine->doubts = calloc(ring->settings.n_slots, sizeof(*quarantine->doubts));
	if (!quarantine->doubts)
		return error_no_memory(error);

	for (unsigned slot = 0; slot < ring->settings.n_slots; slot++)
		if (ring->states[slot].claimer)
			quarantine->doubts[quarantine->n_slots++].slot = slot;
	return 0;
}

void quarantine_deinit(struct quarantine *quarantine, bool is_inherited)
{
	if (quarantine->fd >= 0 && !is_inherited)
		close(quarantine->fd);
	free(quarantine->doubts);
}

static bool is_safe(const struct quarantine *quarantine, const struct ring *ring,
                    struct doubt *doubt)
{
	struct flock lock = lock_of(F_WRLCK, ring->states[doubt->slot].claimer);

	if (!doubt->unlocked_ms && fcntl(quarantine->fd, F_OFD_GETLK, &lock) == 0 &&
	    lock.l_type == F_UNLCK)
		doubt->unlocked_ms = now_ms();
	return doubt->unlocked_ms && now_ms() - doubt->unlocked_ms >= GRACE_MS;
}

void quarantine_review(struct quarantine *quarantine, struct ring_writer *writer)
{
	if (now_ms() < quarantine->due_ms)
		return;

	quarantine->due_ms = now_ms() + LOOK_MS;
	for (unsigned i = quarantine->n_slots; i-- > 0;) {
		if (is_safe(quarantine, writer->ring, &quarantine->doubts[i])) {
			ring_writer_discard(writer, quarantine->doubts[i].slot);
			quarantine->doubts[i] = quarantine->doubts[--quarantine->n_slots];
		}
	}
}
