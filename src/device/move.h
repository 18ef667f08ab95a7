/* A plain run of bytes to copy within one device; valid C and C++. */
#pragma once

#include <stdint.h>

struct move {
	uint64_t dst, src, n_bytes;
};
