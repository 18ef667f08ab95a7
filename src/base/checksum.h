/* xxHash's XXH3: quick, and no defence against someone who chooses the bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct wide_checksum {
	uint64_t high, low;
};

uint64_t checksum(const void *bytes, size_t n_bytes, uint64_t seed);
struct wide_checksum checksum_wide(const void *bytes, size_t n_bytes, uint64_t seed);
