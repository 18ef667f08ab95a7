/*
 * The readers, as a channel's writer knows them. The roster says who they are, the mailbox brings
 * their cursors and lines, and the end of a line says that one has gone, with or without a daemon.
 * Nothing that a reader writes can do more than hold the writer up.
 */
#pragma once

#include "client/link/readiness.h"
#include "src/channel/mailbox.h"
#include "src/channel/ring_writer.h"

struct listener {
	struct letter who; /* it stays after the reader has gone */
	int line;
	struct ring_cursor *cursor; /* NULL once it has */
};

struct audience {
	const struct ring *ring;
	struct readiness *readiness;
	int mailbox;
	int own_line; /* borrowed */
	uint64_t roster_number;
	bool is_whole; /* it has all the readers of that roster */

	struct listener places[RING_MAX_READERS];
	struct ring_readers readers; /* those that have cursors */
	int lines[RING_MAX_READERS]; /* theirs */
};

/* For a zeroed one. It takes @mailbox, even if it fails. */
int audience_init(struct audience *audience, const struct ring *ring, struct readiness *readiness,
                  int mailbox, int own_line, struct error *error);
/* Leaves a parent's watches alone. It may be called again. */
void audience_deinit(struct audience *audience);

/* Whether its readers are all that there are. Else it needs an update, or is waiting for one. */
static inline bool audience_is_current(const struct audience *audience)
{
	return audience->is_whole &&
	       audience->roster_number == audience->ring->header->roster_number;
}

/* For a claim, after an update that was needed. NULL while one is missing. */
static inline const struct ring_readers *audience_readers(const struct audience *audience)
{
	return audience->is_whole ? &audience->readers : NULL;
}

/* Takes in the letters, wakes and deaths so far. If a reader is still missing, it asks for that. */
int audience_update(struct audience *audience, struct error *error);

void audience_wake(struct audience *audience);
/* Those that will get the next frame. */
size_t audience_count(const struct audience *audience);
/* Adds to a message which reader holds the most slots up, if any does. */
void audience_blame(const struct audience *audience, struct error *error);
