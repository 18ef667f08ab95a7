/*
 * The life of a frame, from taking its slot to settling that. One that follows streams is marked in
 * each of them, and a thread of the member's settles it once they have come so far.
 */
#pragma once

#include "client/channel/member.h"

/* All but the last need the member's lock. */

/* For a slot that the member has just taken. Its contents are the caller's to set. */
tcopy_frame *frame_open(struct member *member, unsigned slot);
/* Points its contents at its description. */
void frame_show(tcopy_frame *frame, uint64_t sequence, uint64_t n_dropped);

/* Refuses one that is closed, or a parent's. */
int frame_check_open(const tcopy_frame *frame, struct error *error);
/* A NULL @stream is the default one. */
int frame_follow(tcopy_frame *frame, struct device *gpu, void *stream, struct error *error);

/* Drops a hold. After the last it is settled, now or later. A failure means that it is no commit.
 */
int frame_let_go(tcopy_frame *frame, struct error *error);
/* Drops its user's, and does not commit. */
void frame_close(tcopy_frame *frame);

/* Tries again to mark those whose streams were capturing. */
void frames_retry(struct member *member);
/* If there are any, makes the member's descriptor readable soon, so that its user calls again. */
void frames_plan_retry(struct member *member);
/* Waits until none is left that waits for a stream. It lets the lock go meanwhile. */
int frames_await_streams(struct member *member, struct error *error);

/* The user lets the member go, after a wait for the frames that follow streams. It has left. */
void frames_end(struct member *member);
