/* A short stand-in for text that is too long to keep: FNV-1a, which tells accidents apart. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define DIGEST_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t digest_add(uint64_t digest, const void *bytes, size_t n_bytes)
{
	for (size_t i = 0; i < n_bytes; i++)
		digest = (digest ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
	return digest;
}
