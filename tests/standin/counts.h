/* The counters, and their copy in the file that STANDIN_COUNTS names. All under the one lock. */
#pragma once

#include "tests/standin/standin.h"

struct count {
	char name[48];
	uint64_t n;
	size_t offset, n_digits; /* of its value in the file */
};

/* Makes the counter if it is new. */
struct count *count_find(const char *name);
void count_set(struct count *count, uint64_t n);
void count_raise_peak(const char *name, uint64_t n);

/* Starts to keep the file, unless another live process keeps it. */
void counts_publish(const char *path);
/* In a forked child, which must leave the file to its parent. */
void counts_disown(void);
