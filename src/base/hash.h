/* Hashes with a secret key, so that nobody can choose inputs that collide. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_key {
	uint64_t words[2];
};

struct hash_key hash_key_random(void);

/* SipHash-1-3. */
uint64_t hash_bytes(const struct hash_key *key, const void *bytes, size_t n_bytes);

static inline uint64_t hash_fold(uint64_t a, uint64_t b)
{
	__uint128_t product = (__uint128_t)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Two multiplications: SipHash would cost more than the lookup that it is for. */
static inline uint64_t hash_word(const struct hash_key *key, uint64_t word)
{
	return hash_fold(hash_fold(word ^ key->words[0], key->words[1] | 1),
	                 UINT64_C(0x9e3779b97f4a7c15));
}
