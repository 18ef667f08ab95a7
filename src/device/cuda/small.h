/* What the kernel for small writes and its launcher agree on; valid C and C++. */
#pragma once

#include <stdint.h>

#define SMALL_KERNEL_NAME "tcopy_write_small"
#define SMALL_THREADS 64
/* Together these fill the 4 KiB that a launch may carry. */
#define SMALL_MAX_WRITES 64
#define SMALL_MAX_WORDS 760

struct small_target {
	uint64_t address;
	uint32_t first_word, n_words;
};

/* Each block of the launch serves one target. */
struct small_arguments {
	struct small_target targets[SMALL_MAX_WRITES];
	uint32_t words[SMALL_MAX_WORDS];
};
