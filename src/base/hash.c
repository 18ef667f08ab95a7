#include "src/base/hash.h"

#include <endian.h>
#include <string.h>
#include <sys/random.h>

#include "src/base/util.h"

struct hash_key hash_key_random(void)
{
	struct hash_key key;

	/* Early in a boot there may be no randomness yet but the clock's and the stack's place. */
	if (getrandom(&key, sizeof(key), GRND_NONBLOCK) != sizeof(key)) {
		struct hash_key weak = { { (uint64_t)now_ns(), (uintptr_t)&key } };

		key = (struct hash_key){ { hash_bytes(&weak, "0", 1), hash_bytes(&weak, "1", 1) } };
	}
	return key;
}

static inline uint64_t rotate(uint64_t word, int n_bits)
{
	return word << n_bits | word >> (64 - n_bits);
}

static inline void sip_round(uint64_t v[4])
{
	v[0] += v[1];
	v[2] += v[3];
	v[1] = rotate(v[1], 13) ^ v[0];
	v[3] = rotate(v[3], 16) ^ v[2];
	v[0] = rotate(v[0], 32) + v[3];
	v[2] += v[1];
	v[1] = rotate(v[1], 17) ^ v[2];
	v[3] = rotate(v[3], 21) ^ v[0];
	v[2] = rotate(v[2], 32);
}

static inline void absorb(uint64_t v[4], uint64_t word)
{
	v[3] ^= word;
	sip_round(v);
	v[0] ^= word;
}

uint64_t hash_bytes(const struct hash_key *key, const void *bytes, size_t n_bytes)
{
	uint64_t v[4] = { key->words[0] ^ UINT64_C(0x736f6d6570736575),
		          key->words[1] ^ UINT64_C(0x646f72616e646f6d),
		          key->words[0] ^ UINT64_C(0x6c7967656e657261),
		          key->words[1] ^ UINT64_C(0x7465646279746573) };
	const uint8_t *next = bytes;
	uint64_t last = (uint64_t)n_bytes << 56;
	uint64_t word;

	for (; n_bytes >= sizeof(word); n_bytes -= sizeof(word), next += sizeof(word)) {
		memcpy(&word, next, sizeof(word));
		absorb(v, le64toh(word));
	}
	for (size_t i = 0; i < n_bytes; i++)
		last |= (uint64_t)next[i] << 8 * i;
	absorb(v, last);

	v[2] ^= 0xff;
	for (int i = 0; i < 3; i++)
		sip_round(v);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}
