/* What a name's files are called by. Two names may have the same, if someone wants them to. */
#pragma once

#include <string.h>

#include "src/base/checksum.h"

struct name_key {
	uint64_t high, low;
};

static inline struct name_key name_key_of(const char *name)
{
	struct wide_checksum hash = checksum_wide(name, strlen(name), 0);

	return (struct name_key){ hash.high, hash.low };
}
