/* A thread of chaos-member. Once it has joined, nothing that befalls others excuses an error. */
#pragma once

#include <pthread.h>

#include "tests/chaos/actor.h"

#define MAX_THREADS 2
/* That each thread of a reader keeps, beside the one in hand. */
#define MAX_KEPT_FRAMES 2

struct member {
	struct actor actor;
	const char *name; /* of its channel */
	tcopy_on_full on_full;
	struct stream *stream;
	_Atomic uint64_t *n_frames; /* of its place */
	bool has_two_threads;
	bool polls; /* it may wait on the descriptor */
	bool is_on_host;
};

#define MUST(member, call) member_require(member, call, #call)
void member_require(const struct member *member, tcopy_status status, const char *call);

/* Now and then, so that each side is sometimes the slower one. */
void member_dawdle(struct member *member);
void await_readable(int fd);
pthread_t start_thread(void *(*body)(void *), void *argument);

/* These return when the stream has ended. */
void member_write(struct member *member);
void member_read(struct member *member);
