#include "src/channel/ring_reader.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

void ring_reader_init(struct ring_reader *reader, const struct ring *ring,
                      struct ring_cursor *cursor, int line)
{
	*reader = (struct ring_reader){ ring, cursor, line, .next = cursor->next };
}

static void wake_writer(struct ring_reader *reader)
{
	uint64_t wait_number = reader->ring->header->wait_number;

	if (wait_number != reader->wait_number)
		ring_line_wake(reader->line);
	reader->wait_number = wait_number;
}

void ring_reader_release(struct ring_reader *reader, unsigned slot)
{
	reader->cursor->held[slot / 64] &= ~(UINT64_C(1) << slot % 64);
	wake_writer(reader);
}

void ring_reader_leave(struct ring_reader *reader)
{
	uint64_t n_dropped = ring_cursor_count_dropped(reader->cursor, reader->ring);

	reader->cursor->next = RING_NO_MORE;
	reader->cursor->n_dropped = n_dropped;
	wake_writer(reader);
}

static void move_to(struct ring_reader *reader, uint64_t next)
{
	atomic_store_explicit(&reader->next, next, memory_order_relaxed);
	atomic_store_explicit(&reader->cursor->next, next, memory_order_release);
}

/*
 * A writer that blocks leaves a frame alone until the cursor has passed it. One that drops takes
 * the stamp away and then looks for holds, as this holds and then looks at the stamp: so one of the
 * two sees the other.
 */
static bool hold(struct ring_reader *reader, unsigned slot, uint64_t stamp)
{
	_Atomic uint64_t *word = &reader->cursor->held[slot / 64];
	const struct ring *ring = reader->ring;
	uint64_t bit = UINT64_C(1) << slot % 64;

	if (slot >= ring->settings.n_slots || *word & bit)
		return false;
	if (!ring->settings.drops_oldest) {
		atomic_store_explicit(word, *word | bit, memory_order_relaxed);
		return true;
	}

	*word |= bit;
	if (ring->states[slot].stamp == stamp)
		return true;
	ring_reader_release(reader, slot);
	return false;
}

/* Goes on to the oldest frame that the order can still have, or else by one. */
static void miss(struct ring_reader *reader, uint64_t next)
{
	const struct ring *ring = reader->ring;
	uint64_t n_frames = ring->header->n_frames;
	uint64_t oldest = MAX(next + 1, n_frames - MIN(n_frames, ring->order_mask + 1));

	reader->n_missed += oldest - next;
	reader->cursor->n_dropped += oldest - next;
	move_to(reader, oldest);
}

bool ring_reader_take(struct ring_reader *reader, struct ring_frame *frame)
{
	const struct ring *ring = reader->ring;

	/* A writer that is sound is caught up with long before this ends. */
	for (uint64_t n_tries = 0; n_tries < 16 * RING_MAX_SLOTS; n_tries++) {
		uint64_t next = reader->next;
		uint64_t entry = ring->order[next & ring->order_mask];
		unsigned slot = entry % RING_MAX_SLOTS;
		uint64_t stamp = entry >> RING_SLOT_BITS;

		if (stamp <= next)
			break;
		if (stamp == next + 1 && hold(reader, slot, stamp)) {
			*frame = (struct ring_frame){ slot, next, reader->n_missed };
			reader->n_missed = 0;
			move_to(reader, next + 1);
			return true;
		}
		miss(reader, next);
	}
	return false;
}

uint32_t ring_reader_ask_for_wake(struct ring_reader *reader, unsigned way)
{
	return atomic_fetch_or(&reader->cursor->wake, way) | way;
}

bool ring_reader_sleep(struct ring_reader *reader, uint32_t asked, int64_t timeout_ms)
{
	struct timespec timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000000 };

	return syscall(SYS_futex, &reader->cursor->wake, FUTEX_WAIT, asked, &timeout) == 0 ||
	       errno != EINTR;
}
