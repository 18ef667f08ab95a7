/*
 * The memory through which a channel's writer and readers agree. All map the ring, and readers map
 * it read-only. Each reader writes only its cursor, which no other reader maps. Nothing that is
 * read from either is used unchecked as an index or a size.
 *
 *   ring:    | header | order | states | descriptions |        cursor:  | wake | next, held |
 *
 * Processes outlive their daemon, so this layout belongs to the protocol and to the catalogue's
 * format. tests/model/ring.pml has the same steps as the files here, for a model checker.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "src/base/error.h"
#include "src/base/text.h"

#define RING_SLOT_BITS 12
#define RING_MAX_SLOTS (1 << RING_SLOT_BITS)
#define RING_NO_SLOT (-1)
#define RING_MAX_SLOT_BYTES (1024 * GIB)
#define RING_MAX_READERS 256
#define RING_MAX_TAG_BYTES 1024
/* Processors fetch cache lines in pairs. */
#define RING_APART 128

struct ring_settings {
	uint64_t n_slots, slot_bytes;
	bool drops_oldest;
	bool pinned;
};

/* Each group has one author, and changes at a pace of its own. */
struct ring_header {
	/* The daemon's. The number rises after each change to the roster. */
	alignas(RING_APART) _Atomic uint64_t roster_number;
	_Atomic uint32_t has_writer;
	/* The writer's. The number rises each time that it is about to sleep. */
	alignas(RING_APART) _Atomic uint64_t wait_number;
	_Atomic uint32_t is_closed;
	/* The writer's. They may lag one commit behind the order. */
	alignas(RING_APART) _Atomic uint64_t n_frames;
	_Atomic uint64_t n_bytes;
	/* The daemon's: the id of the reader in each place, or 0. A place's ids only rise. */
	alignas(RING_APART) _Atomic uint64_t roster[RING_MAX_READERS];
};

/* A frame's stamp is its sequence number plus one, so that zeroed memory has no frames. */
struct ring_state {
	_Atomic uint64_t stamp;   /* of the frame in the slot */
	_Atomic uint64_t claimer; /* a writer whose GPU may be filling it, or 0 */
};

#define RING_WAKE_FUTEX 1U
#define RING_WAKE_LINE 2U
#define RING_WAKE_WAYS (RING_WAKE_FUTEX | RING_WAKE_LINE)
/* As a cursor's next: the reader wants no more frames, though it may still hold some. */
#define RING_NO_MORE UINT64_MAX

struct ring_cursor {
	/* The ways in which the reader sleeps, and above those, a count of its wakes. */
	alignas(RING_APART) _Atomic uint32_t wake;
	_Atomic uint32_t is_admitted; /* the daemon has set its first next */
	/* The reader has taken or missed every frame before this one. */
	alignas(RING_APART) _Atomic uint64_t next;
	_Atomic uint64_t n_dropped;
	_Atomic uint64_t held[RING_MAX_SLOTS / 64];
};

/* A mapped ring. */
struct ring {
	struct ring_settings settings;
	struct ring_header *header;
	/* For the latest frames, by their sequence numbers: stamp << RING_SLOT_BITS | slot. */
	_Atomic uint64_t *order;
	uint64_t order_mask;
	struct ring_state *states;
	uint8_t *descriptions;
	uint64_t description_bytes; /* of each slot's */
};

int ring_check_settings(const struct ring_settings *settings, struct error *error);
/* "slots=8, slot_bytes=4096, on_full=block". */
struct text ring_settings_text(const struct ring_settings *settings);

/* The rest are for settings that have passed that check. */

uint64_t ring_bytes(const struct ring_settings *settings);
/* From one slot to the next, in the memory that holds the frames' elements. */
uint64_t ring_slot_stride(const struct ring_settings *settings);
/* The most that the keys and shapes of one frame may take. */
uint64_t ring_room_for_shapes(const struct ring_settings *settings);

void ring_init(struct ring *ring, const struct ring_settings *settings, uintptr_t address);

static inline bool ring_cursor_holds(const struct ring_cursor *cursor, unsigned slot)
{
	return cursor->held[slot / 64] >> slot % 64 & 1;
}

unsigned ring_cursor_count_held(const struct ring_cursor *cursor, const struct ring *ring);
/* How many frames have been committed since the last that it took. */
uint64_t ring_cursor_count_unread(const struct ring_cursor *cursor, const struct ring *ring);
/* The frames that it has missed, and those that it is too late for. */
uint64_t ring_cursor_count_dropped(const struct ring_cursor *cursor, const struct ring *ring);

/*
 * A line is a socket with the reader at one end, and the writer and the daemon at the other. It
 * carries wakes, and its end tells each side that the other has gone. This never blocks.
 */
void ring_line_wake(int line);
/* Takes the wakes that have come. Returns false if the other side has gone. */
bool ring_line_drain(int line);

/* Wakes a reader in the ways in which it sleeps, and in @extra_ways. */
void ring_cursor_wake(struct ring_cursor *cursor, int line, unsigned extra_ways);
