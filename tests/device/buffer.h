/* Bytes in any of the places that a copy can have on one side. */
#pragma once

#include "tests/device/fixture.h"

enum place {
	PLACE_PAGEABLE,
	PLACE_PINNED,
	PLACE_FIRST_VMM,
	PLACE_FIRST_IPC,
	PLACE_SECOND_VMM,
	PLACE_SECOND_IPC,
	N_PLACES,
};

struct buffer {
	enum place place;
	struct memory memory;
	struct stream *stream; /* its own, so that looking at it waits for nobody else's work */
};

/* Skips the test if the machine has no such place. */
void place_need(enum place place);

struct buffer buffer_new(enum place place, uint64_t n_bytes);
void buffer_free(struct buffer *buffer);
void buffer_write(const struct buffer *buffer, const void *bytes, size_t n_bytes);
void buffer_read(const struct buffer *buffer, void *bytes, size_t n_bytes);

struct plan buffer_plan(const struct buffer *dst, const struct layout *dst_layout,
                        const struct buffer *src, const struct layout *src_layout);
struct plan buffer_plan_bytes(const struct buffer *dst, const struct buffer *src, int64_t n_bytes);
