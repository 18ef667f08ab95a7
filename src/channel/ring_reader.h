/* A reader's steps in a ring. One thread takes them at a time, but for those marked otherwise. */
#pragma once

#include "src/channel/ring.h"

struct ring_reader {
	const struct ring *ring;
	struct ring_cursor *cursor;
	int line;
	_Atomic uint64_t next; /* the cursor's, where the writer cannot change it */
	uint64_t n_missed;     /* since the last frame that it took */
	uint64_t wait_number;  /* the last of the writer's that it has answered */
};

struct ring_frame {
	unsigned slot;
	uint64_t sequence;
	uint64_t n_dropped;
};

void ring_reader_init(struct ring_reader *reader, const struct ring *ring,
                      struct ring_cursor *cursor, int line);

/* The slot of a frame to take or to miss, unchecked, or RING_NO_SLOT. For any thread. */
static inline int ring_reader_peek(const struct ring_reader *reader)
{
	uint64_t next = reader->next;
	uint64_t entry = reader->ring->order[next & reader->ring->order_mask];

	return entry >> RING_SLOT_BITS > next ? (int)(entry % RING_MAX_SLOTS) : RING_NO_SLOT;
}

/* Whether there is such a frame, or the channel is closed. For any thread. */
static inline bool ring_reader_has_news(const struct ring_reader *reader)
{
	return ring_reader_peek(reader) != RING_NO_SLOT || reader->ring->header->is_closed;
}

/* Holds the next frame's slot, if there is a frame. */
bool ring_reader_take(struct ring_reader *reader, struct ring_frame *frame);
void ring_reader_release(struct ring_reader *reader, unsigned slot);
/* The writer waits for it no more, but for the slots that it holds. */
void ring_reader_leave(struct ring_reader *reader);

/* Asks to be woken in one @way, by the next commit. Look for news afterwards. For any thread. */
uint32_t ring_reader_ask_for_wake(struct ring_reader *reader, unsigned way);
/* @asked is what that gave for RING_WAKE_FUTEX. Returns false for a signal. For any thread. */
bool ring_reader_sleep(struct ring_reader *reader, uint32_t asked, int64_t timeout_ms);
