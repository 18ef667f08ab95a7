/* xxHash, as proto/state.proto uses it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* What a name's files are called by. Two names may have the same, if someone wants them to. */
struct name_key {
	uint64_t high, low;
};

uint64_t checksum(const void *bytes, size_t n_bytes, uint64_t seed);
struct name_key name_key_of(const char *name);
