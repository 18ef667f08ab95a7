/* Seeded random numbers (SplitMix64), the same on every machine. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct random {
	uint64_t state;
};

static inline uint64_t random_next(struct random *random)
{
	uint64_t z = random->state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

/* From @low to @high, both included. */
static inline int64_t random_between(struct random *random, int64_t low, int64_t high)
{
	return low + (int64_t)(random_next(random) % (uint64_t)(high - low + 1));
}

static inline void random_fill(struct random *random, void *bytes, size_t n_bytes)
{
	for (size_t i = 0; i < n_bytes; i += sizeof(uint64_t)) {
		uint64_t word = random_next(random);

		memcpy((char *)bytes + i, &word,
		       n_bytes - i < sizeof(word) ? n_bytes - i : sizeof(word));
	}
}
