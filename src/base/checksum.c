#include "src/base/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t checksum(const void *bytes, size_t n_bytes, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, n_bytes, seed);
}

struct wide_checksum checksum_wide(const void *bytes, size_t n_bytes, uint64_t seed)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(bytes, n_bytes, seed);

	return (struct wide_checksum){ hash.high64, hash.low64 };
}
