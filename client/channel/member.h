/*
 * What a channel's writer and its readers have in common. A member is freed once its user, its
 * frames and their mappings have all let go. It gives its place up, by shutting its line down, once
 * it has left and its last frame is settled. Its lock is never held while waiting.
 */
#pragma once

#include "client/channel/description.h"
#include "client/channel/slots.h"
#include "client/link/readiness.h"

#define FRAME_MAX_STREAMS 8

struct followed_stream {
	struct device *gpu;
	void *stream;
	struct marker *marker;
};

/* There is one for each slot. It is live from when the slot is taken until it is settled. */
struct tcopy_frame {
	struct member *member;
	unsigned slot;
	uintptr_t elements; /* where the member has the slot mapped */
	tcopy_frame_contents contents;
	struct description description;
	bool is_live;
	bool is_open;     /* its user has neither committed nor released it */
	bool commits;     /* else settling it discards it, or gives it back */
	unsigned n_holds; /* its user's, and a reader's views */

	bool needs_no_stream; /* not even the default one, on a GPU */
	unsigned n_streams;
	struct followed_stream streams[FRAME_MAX_STREAMS];
	tcopy_frame *prev, *next; /* among those that wait for streams */

	/* A reader's copy-on-write mapping of the slot, which is kept for the slot's next frame. */
	uintptr_t private_base;
	bool has_private, lends_private;
};

struct member_type {
	bool writes;
	/* With the lock held: commits the frame, discards it or gives it back. */
	void (*settle)(tcopy_frame *frame, const struct error *failure);
	/* In a forked child, and at the end. It touches nothing that a parent shares. */
	void (*close_descriptors)(struct member *member);
	void (*free)(struct member *member);
};

struct member {
	const struct member_type *type;
	struct member *prev, *next; /* of this process */
	struct text title;          /* "the channel 'cam'" */
	uint64_t id;
	unsigned mode;
	struct memory ring_memory;
	struct ring ring;
	struct slots *slots;
	uint64_t slot_stride;
	tcopy_frame *frames;
	bool is_inherited; /* this is a forked child, which may only let go */

	pthread_mutex_t lock; /* for the rest */
	unsigned n_refs;
	unsigned n_live_frames;
	bool has_left;
	int line;
	struct exchange joining; /* until the line is taken from it */
	struct readiness readiness;
	struct spin spin;

	/* Frames that are settled in this order, once their streams have come so far. */
	tcopy_frame *following;
	tcopy_frame *unmarked; /* their streams were capturing graphs */
	pthread_cond_t changed;
	pthread_t follower;
	bool has_follower;
};

/* For a zeroed one. The caller has a reference. */
void member_init(struct member *member, const struct member_type *type, const char *name);

static inline void member_lock(struct member *member)
{
	pthread_mutex_lock(&member->lock);
}

/* With the lock held, which it takes with it. */
void member_free(struct member *member);

/* Frees it if nothing refers to it any more, and then returns true. */
static inline bool member_unlock(struct member *member)
{
	bool is_unused = member->n_refs == 0;

	if (is_unused)
		member_free(member);
	else
		pthread_mutex_unlock(&member->lock);
	return is_unused;
}

/* Always fails. */
int member_refuse_child(const struct member *member, struct error *error);

static inline int member_check_own(const struct member *member, struct error *error)
{
	return member->is_inherited ? member_refuse_child(member, error) : 0;
}

static inline uint64_t frame_offset(const tcopy_frame *frame)
{
	return frame->slot * frame->member->slot_stride;
}

/* With the lock held, after has_left is set or a frame is settled. */
void member_review_place(struct member *member);

void close_descriptor(int *fd);

/* Whether it is in the slots of one of this process's members. */
bool members_have_address(uintptr_t address);

/* For fork: the first takes every member's lock, which come before any client's. */
void members_lock(void);
void members_unlock(void);
/* In the child, before that. */
void members_after_fork(void);
