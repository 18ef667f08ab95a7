#include "src/channel/ring.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SMALL_SLOT_ALIGNMENT 256
#define LARGE_SLOT_ALIGNMENT (4 * KIB)
#define LARGE_SLOT_BYTES (64 * KIB)
#define MIN_ROOM_BYTES (2 * KIB)
#define MAX_ROOM_BYTES (256 * KIB)

int ring_check_settings(const struct ring_settings *settings, struct error *error)
{
	if (settings->n_slots < 1 || settings->n_slots > RING_MAX_SLOTS)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a channel has 1 to %d slots, not %" PRIu64, RING_MAX_SLOTS,
		                 settings->n_slots);
	if (settings->slot_bytes < 1 || settings->slot_bytes > RING_MAX_SLOT_BYTES)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a slot has from 1 byte to %s, not %" PRIu64 " bytes",
		                 text_size(RING_MAX_SLOT_BYTES).chars, settings->slot_bytes);
	return 0;
}

struct text ring_settings_text(const struct ring_settings *settings)
{
	struct text text = { "" };

	text_append(&text, "slots=%" PRIu64 ", slot_bytes=%" PRIu64 ", on_full=%s%s",
	            settings->n_slots, settings->slot_bytes,
	            settings->drops_oldest ? "drop_oldest" : "block",
	            settings->pinned ? ", pinned" : "");
	return text;
}

uint64_t ring_slot_stride(const struct ring_settings *settings)
{
	return align_up(settings->slot_bytes, settings->slot_bytes < LARGE_SLOT_BYTES
	                                              ? SMALL_SLOT_ALIGNMENT
	                                              : LARGE_SLOT_ALIGNMENT);
}

uint64_t ring_room_for_shapes(const struct ring_settings *settings)
{
	return align_up(MIN(MAX(settings->slot_bytes / 8, MIN_ROOM_BYTES), MAX_ROOM_BYTES),
	                RING_APART);
}

void ring_init(struct ring *ring, const struct ring_settings *settings, uintptr_t address)
{
	uint64_t n_ordered = 1;
	uintptr_t order = address + sizeof(struct ring_header);
	uintptr_t states, descriptions;

	while (n_ordered < settings->n_slots)
		n_ordered *= 2;
	states = align_up(order + n_ordered * sizeof(uint64_t), RING_APART);
	descriptions = align_up(states + settings->n_slots * sizeof(struct ring_state), RING_APART);

	*ring = (struct ring){
		.settings = *settings,
		.header = (struct ring_header *)address,
		.order = (_Atomic uint64_t *)order,
		.order_mask = n_ordered - 1,
		.states = (struct ring_state *)states,
		.descriptions = (uint8_t *)descriptions,
		.description_bytes = RING_APART + ring_room_for_shapes(settings) +
		                     RING_MAX_TAG_BYTES,
	};
}

uint64_t ring_bytes(const struct ring_settings *settings)
{
	struct ring ring;

	ring_init(&ring, settings, 0);
	return (uintptr_t)ring.descriptions + settings->n_slots * ring.description_bytes;
}

unsigned ring_cursor_count_held(const struct ring_cursor *cursor, const struct ring *ring)
{
	unsigned count = 0;

	for (uint64_t i = 0; i * 64 < ring->settings.n_slots; i++)
		count += (unsigned)__builtin_popcountll(cursor->held[i]);
	return count;
}

uint64_t ring_cursor_count_unread(const struct ring_cursor *cursor, const struct ring *ring)
{
	uint64_t n_frames = ring->header->n_frames;
	uint64_t next = cursor->next;

	return n_frames - MIN(next, n_frames);
}

uint64_t ring_cursor_count_dropped(const struct ring_cursor *cursor, const struct ring *ring)
{
	uint64_t n_missed = cursor->n_dropped;
	uint64_t n_unread = ring_cursor_count_unread(cursor, ring);

	return n_missed + n_unread - MIN(n_unread, ring->order_mask + 1);
}

/* A line that is full has wakes enough in it. */
void ring_line_wake(int line)
{
	send(line, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool ring_line_drain(int line)
{
	char wakes[1024];
	ssize_t n_read = recv(line, wakes, sizeof(wakes), MSG_DONTWAIT);

	return n_read > 0 || (n_read < 0 && errno != ECONNRESET);
}

/* The count keeps a thread that is about to sleep from missing a wake that another has followed. */
void ring_cursor_wake(struct ring_cursor *cursor, int line, unsigned extra_ways)
{
	uint32_t ways = cursor->wake;

	if (!((ways | extra_ways) & RING_WAKE_WAYS))
		return;

	ways = atomic_exchange(&cursor->wake, (ways | RING_WAKE_WAYS) + 1) | extra_ways;
	if (ways & RING_WAKE_FUTEX)
		syscall(SYS_futex, &cursor->wake, FUTEX_WAKE, INT_MAX);
	if (ways & RING_WAKE_LINE)
		ring_line_wake(line);
}
