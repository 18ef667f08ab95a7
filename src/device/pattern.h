/* Data with which to tell whether two processes really see the same memory. */
#pragma once

#include "src/device/device.h"

#define PATTERN_BYTES MIB

/* Each seed gives other bytes, so that what an earlier try left cannot pass for a later one's. */
uint64_t pattern_choose_seed(void);

/* In host memory. An error says what "it", the reader, found. */
void pattern_fill(void *bytes, uint64_t seed);
int pattern_compare(const void *bytes, uint64_t seed, struct error *error);

/* The same, in memory of the device of an idle stream. They are done on return. */
int pattern_write(struct stream *stream, uintptr_t address, uint64_t seed, struct error *error);
int pattern_check(struct stream *stream, uintptr_t address, uint64_t seed, struct error *error);
