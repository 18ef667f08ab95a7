/*
 * A writer's steps in a ring, which one thread takes at a time. A slot is free, claimed or
 * committed. Slots are not used in turn, so a reader that keeps one frame holds up no other.
 */
#pragma once

#include "src/channel/ring.h"

struct ring_writer {
	const struct ring *ring;
	uint64_t n_frames, n_bytes;
	uint64_t claimer; /* what it marks its claims with, or 0 */
	struct ring_slot *slots;
	struct ring_slot *free;
	struct ring_slot *committed; /* the oldest first */
};

/* The cursors of all the readers that the roster had, at some time since the last commit. */
struct ring_readers {
	struct ring_cursor *cursors[RING_MAX_READERS];
	unsigned count;
};

/*
 * Carries on from wherever the last writer ended. A slot that has a claimer stays out of use, until
 * ring_writer_discard(). Read the roster only after this.
 */
int ring_writer_init(struct ring_writer *writer, const struct ring *ring, uint64_t claimer,
                     struct error *error);
void ring_writer_deinit(struct ring_writer *writer);

/* Gives a slot, or RING_NO_SLOT. With NULL @readers, only one that is known to be free. */
int ring_writer_claim(struct ring_writer *writer, const struct ring_readers *readers);
/* The slot that the next claim will give, if one is free without a drop. Else RING_NO_SLOT. */
int ring_writer_look_ahead(struct ring_writer *writer, const struct ring_readers *readers);
/* Readers see the frame from now on. Read the roster, and wake them, after this. */
void ring_writer_commit(struct ring_writer *writer, unsigned slot, uint64_t n_bytes);
void ring_writer_discard(struct ring_writer *writer, unsigned slot);

/* Asks each reader for a wake at its next release. Try to claim again afterwards. */
void ring_writer_ask_for_wake(struct ring_writer *writer);
