/*
 * A user's copy as a sequence of plans, each small enough for one turn. Most copies are one plan in
 * chunks. Those that no single plan can express go through a dense buffer, a window at a time:
 *
 *   a reshape that the strides do not allow    bounded windows
 *   an overlap with equal strides (a shift)    bounded windows, starting where the shift leads
 *   any other overlap                          one window: all of the source is read first
 */
#pragma once

#include "src/plan/chunks.h"

#define SCHEDULE_WINDOW_BYTES (16 * MIB)

/* One side's elements, in the order in which the buffer holds them. Dimension 0 is innermost. */
struct walk {
	unsigned rank;
	int64_t shape[LAYOUT_MAX_RANK];
	struct plan_side side;
};

/* It points into itself, so it must not be moved. */
struct schedule {
	int64_t n_elements;      /* 0 if there is nothing to do */
	uint64_t buffer_bytes;   /* 0 if it needs no buffer */
	struct plan_side buffer; /* the caller sets its address before the first step */

	struct plan plan; /* the one under way */
	struct chunks chunks;
	int64_t n_chunks_done;

	struct walk dst, src;
	int64_t window_elements;
	bool is_bounded; /* else the window is the whole copy */
	bool backwards;
	int64_t n_passes_done; /* a window takes two: one to fill and one to drain */
	int64_t n_passed;      /* elements, of the pass under way */
};

/* Finds all that can be wrong with the copy. An error names both sides. */
int schedule_init(struct schedule *schedule, const struct operand *dst, const struct operand *src,
                  bool writable, bool reshape, struct error *error);

/* For an overlap that the addresses do not show: all of the source is read before any write. */
void schedule_read_first(struct schedule *schedule);

/* Gives a buffered copy another bound than SCHEDULE_WINDOW_BYTES, before its first step. */
void schedule_size_window(struct schedule *schedule, int64_t max_bytes);

/* The steps must run in order. Returns false after the last. */
bool schedule_next(struct schedule *schedule, struct plan *step);
