#include "src/channel/ring_writer.h"

#include <stdlib.h>
#include <utlist.h>

struct ring_slot {
	uint64_t stamp;
	struct ring_slot *prev, *next;
};

static int compare_stamps(const struct ring_slot *a, const struct ring_slot *b)
{
	return (a->stamp > b->stamp) - (a->stamp < b->stamp);
}

int ring_writer_init(struct ring_writer *writer, const struct ring *ring, uint64_t claimer,
                     struct error *error)
{
	*writer = (struct ring_writer){ ring, .n_bytes = ring->header->n_bytes,
		                        .claimer = claimer };
	writer->slots = calloc(ring->settings.n_slots, sizeof(*writer->slots));
	if (!writer->slots)
		return error_no_memory(error);

	for (uint64_t i = 0; i <= ring->order_mask; i++)
		writer->n_frames = MAX(writer->n_frames, ring->order[i] >> RING_SLOT_BITS);
	ring->header->n_frames = writer->n_frames;

	/* None starts free: the last writer may have died with the stamp of a held frame in hand.
	 */
	for (uint64_t i = 0; i < ring->settings.n_slots; i++) {
		struct ring_state *state = &ring->states[i];

		if (state->stamp > writer->n_frames)
			state->stamp = 0;
		writer->slots[i].stamp = state->stamp;
		if (!state->claimer)
			DL_APPEND(writer->committed, &writer->slots[i]);
	}
	DL_SORT(writer->committed, compare_stamps);
	return 0;
}

void ring_writer_deinit(struct ring_writer *writer)
{
	free(writer->slots);
}

static unsigned number_of(const struct ring_writer *writer, const struct ring_slot *slot)
{
	return (unsigned)(slot - writer->slots);
}

static bool is_held(const struct ring_readers *readers, unsigned slot)
{
	for (unsigned i = 0; i < readers->count; i++)
		if (ring_cursor_holds(readers->cursors[i], slot))
			return true;
	return false;
}

static void make_free(struct ring_writer *writer, struct ring_slot *slot)
{
	DL_DELETE(writer->committed, slot);
	DL_APPEND(writer->free, slot);
}

/*
 * Frees all that every reader has passed and let go, so that the cursors' cache lines are fetched
 * seldom. A reader holds a frame before it passes that, so the holds are read second.
 */
static void reclaim(struct ring_writer *writer, const struct ring_readers *readers)
{
	uint64_t n_passed = writer->n_frames;
	struct ring_slot *next;

	for (unsigned i = 0; i < readers->count; i++) {
		uint64_t wanted = readers->cursors[i]->next;

		n_passed = MIN(n_passed, wanted);
	}
	for (struct ring_slot *slot = writer->committed; slot && slot->stamp <= n_passed;
	     slot = next) {
		next = slot->next;
		if (!is_held(readers, number_of(writer, slot)))
			make_free(writer, slot);
	}
}

/* The other half of hold() in ring_reader.c. */
static void drop_oldest(struct ring_writer *writer, const struct ring_readers *readers)
{
	struct ring_slot *slot;

	DL_FOREACH(writer->committed, slot) {
		unsigned number = number_of(writer, slot);
		struct ring_state *state = &writer->ring->states[number];

		if (is_held(readers, number))
			continue;
		state->stamp = 0;
		if (!is_held(readers, number)) {
			make_free(writer, slot);
			return;
		}
		state->stamp = slot->stamp;
	}
}

int ring_writer_look_ahead(struct ring_writer *writer, const struct ring_readers *readers)
{
	if (!writer->free && readers)
		reclaim(writer, readers);
	return writer->free ? (int)number_of(writer, writer->free) : RING_NO_SLOT;
}

int ring_writer_claim(struct ring_writer *writer, const struct ring_readers *readers)
{
	struct ring_state *state;
	struct ring_slot *slot;

	if (ring_writer_look_ahead(writer, readers) == RING_NO_SLOT && readers &&
	    writer->ring->settings.drops_oldest)
		drop_oldest(writer, readers);
	slot = writer->free;
	if (!slot)
		return RING_NO_SLOT;

	DL_DELETE(writer->free, slot);
	state = &writer->ring->states[number_of(writer, slot)];
	atomic_store_explicit(&state->stamp, 0, memory_order_release);
	atomic_store_explicit(&state->claimer, writer->claimer, memory_order_release);
	return (int)number_of(writer, slot);
}

/* The store to the order is the commit: a writer that dies before it has shown nothing. */
void ring_writer_commit(struct ring_writer *writer, unsigned slot, uint64_t n_bytes)
{
	const struct ring *ring = writer->ring;
	uint64_t sequence = writer->n_frames++;
	uint64_t stamp = sequence + 1;

	atomic_store_explicit(&ring->states[slot].claimer, 0, memory_order_release);
	atomic_store_explicit(&ring->states[slot].stamp, stamp, memory_order_release);
	ring->order[sequence & ring->order_mask] = stamp << RING_SLOT_BITS | slot;

	writer->n_bytes += n_bytes;
	atomic_store_explicit(&ring->header->n_bytes, writer->n_bytes, memory_order_relaxed);
	ring->header->n_frames = writer->n_frames;
	writer->slots[slot].stamp = stamp;
	DL_APPEND(writer->committed, &writer->slots[slot]);
}

void ring_writer_discard(struct ring_writer *writer, unsigned slot)
{
	writer->ring->states[slot].claimer = 0;
	DL_PREPEND(writer->free, &writer->slots[slot]);
}

void ring_writer_ask_for_wake(struct ring_writer *writer)
{
	writer->ring->header->wait_number++;
}
