#include "daemon/disk/checksum.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum(const void *bytes, size_t n_bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, n_bytes, seed);
}

struct name_key name_key_of(const char *name)
{
	XXH128_hash_t hash = XXH3_128bits(name, strlen(name));

	return (struct name_key){ hash.high64, hash.low64 };
}
