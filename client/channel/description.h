/*
 * A frame's keys, shapes and tag, as its slot has them in the ring. Each process reads a copy of
 * its own, and checks that, so no writer can make a reader touch memory outside the slot.
 *
 *   | n_row_bytes, n_tag_bytes | offset, dtype, rank, n_key_bytes | shape | key | ... | tag |
 */
#pragma once

#include <tcopy.h>

#include "src/channel/ring.h"

/* What a writer wants to write. It borrows from the caller. */
struct outline {
	const tcopy_frame_tensor *tensors;
	size_t n_tensors;
	const void *tag;
	size_t n_tag_bytes;
	bool is_tight; /* they fit only with no padding */
};

/* A zeroed one is empty. */
struct description {
	uint8_t *bytes;
	size_t n_bytes; /* 0 unless all here is sound */
	size_t capacity;
	tcopy_frame_tensor *tensors;
	size_t n_tensors, tensors_capacity;
	const void *tag;
	size_t n_tag_bytes;
	uint64_t n_element_bytes; /* of all its tensors */
	uint64_t end;             /* of the last of them, in the slot */
};

/* Refuses a frame that is not sound, or does not fit. */
int outline_check(struct outline *outline, const struct ring *ring, struct error *error);

/* For an outline that has passed. What a steady stream repeats is left in the readers' caches. */
int description_write(struct description *description, const struct outline *outline,
                      const struct ring *ring, unsigned slot, uintptr_t elements,
                      struct error *error);
/* @elements is where the slot's are. */
int description_read(struct description *description, const struct ring *ring, unsigned slot,
                     uintptr_t elements, struct error *error);
void description_deinit(struct description *description);

/* For a tensor that is sound. */
uint64_t frame_tensor_bytes(const tcopy_frame_tensor *tensor);
