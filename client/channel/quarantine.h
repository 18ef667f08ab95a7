/*
 * The slots that a dead writer's GPU may still be filling. The driver stops a process's work only
 * at the last close of its descriptors, which its forked children hold too. So a writer that has a
 * GPU locks one byte of the ring, whose number is its id, on a descriptor that goes as those do.
 */
#pragma once

#include "src/channel/ring_writer.h"

struct quarantine {
	int fd; /* the ring's */
	unsigned n_slots;
	struct doubt {
		unsigned slot;
		int64_t unlocked_ms; /* when its claimer's lock was first found gone, or 0 */
	} * doubts;
	int64_t due_ms; /* of the next look */
};

/* It takes @fd, even if it fails. @claimer is this writer's id, or 0 if it has no GPU. */
int quarantine_init(struct quarantine *quarantine, const struct ring *ring, int fd,
                    uint64_t claimer, struct error *error);
/* A forked child leaves the descriptor open, as it does the driver's. */
void quarantine_deinit(struct quarantine *quarantine, bool is_inherited);

/* Frees the slots that are safe by now, if a look is due. */
void quarantine_review(struct quarantine *quarantine, struct ring_writer *writer);
