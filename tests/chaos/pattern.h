/*
 * Frames whose keys, dtypes, shapes, tag and elements all follow from a sequence number, so that
 * any process can check every byte. A wrong one ends the process.
 */
#pragma once

#include "src/base/util.h"
#include "tests/chaos/actor.h"

#define PATTERN_MAX_TENSORS 3
#define PATTERN_MAX_RANK 3
#define PATTERN_MAX_TENSOR_BYTES (32 * KIB)
#define PATTERN_SLOT_BYTES (128 * KIB)

/* It points into itself. */
struct pattern {
	uint64_t sequence;
	size_t n_tensors;
	tcopy_frame_tensor tensors[PATTERN_MAX_TENSORS]; /* their data are the elements below */
	size_t n_bytes[PATTERN_MAX_TENSORS];
	tcopy_frame_options options;

	char keys[PATTERN_MAX_TENSORS][32];
	int64_t shapes[PATTERN_MAX_TENSORS][PATTERN_MAX_RANK];
	uint8_t tag[TCOPY_MAX_TAG_BYTES];
	uint8_t elements[PATTERN_MAX_TENSORS][PATTERN_MAX_TENSOR_BYTES];
};

void pattern_init(struct pattern *pattern, uint64_t sequence);

/* Writes one tensor's elements to memory on the device under test. */
void pattern_fill(const struct pattern *pattern, struct actor *actor, size_t i, void *memory);

/* @what names the frame or the mappings in a complaint. */
void pattern_check_frame(const struct pattern *pattern, struct actor *actor,
                         const tcopy_frame *frame, const char *what);
void pattern_check_mappings(const struct pattern *pattern, struct actor *actor,
                            tcopy_mapping *const *mappings, const char *what);
