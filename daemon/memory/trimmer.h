/*
 * Gives the free pages of segments that are in use back to the system, so that reserved memory
 * follows used memory. It works on one segment at a time. A trimmed segment takes no new storages.
 */
#pragma once

#include "daemon/memory/segments.h"

struct trimmer {
	struct segments *segments;
	const uint64_t *bytes_used;
	struct event *timer;
	struct table_cursor cursor; /* among the segments, during a round */
	bool is_urgent;             /* the round is for a request that does not fit */
	bool owes_round;            /* more was given back during this one */
	uint64_t n_doubted_bytes, n_last_doubted_bytes; /* passed over in this round and the last */
	struct trimming *trimming;                      /* on the worker */
};

/* It needs trimmer_deinit() even if this fails. */
int trimmer_init(struct trimmer *trimmer, struct event_base *base, struct segments *segments,
                 const uint64_t *bytes_used, struct error *error);
/* The worker must be idle. */
void trimmer_deinit(struct trimmer *trimmer);

/* Call it when memory was given back. If too much is free, a round starts in a few seconds. */
void trimmer_review(struct trimmer *trimmer);
/* Starts a round now, over every segment that is a fifth free. Each trim ends in on_freed. */
void trimmer_hurry(struct trimmer *trimmer);
bool trimmer_is_busy(const struct trimmer *trimmer);
/* Whether a segment with so much taken is worth trimming. */
bool trimmer_would_trim(const struct segment *segment, uint64_t n_taken_bytes);
