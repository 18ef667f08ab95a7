/* What the chaos test and its clients share. Any may die at any moment, so there is no lock. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* The first few are only ever replaced. The others are also deleted, or ephemeral. */
#define N_NAMES 12
#define N_LASTING_NAMES 8

struct ledger {
	/* The highest version that anyone was told of, and in the low half its first seed. */
	_Atomic uint64_t latest[N_NAMES];
	/* Odd from before a daemon is ended until the next one serves. */
	_Atomic uint64_t era;
	atomic_bool is_over;

	_Atomic uint64_t n_steps, n_interrupted, n_publishes, n_bytes_verified, n_old_mappings;
};

/* NULL after a failure. */
static inline struct ledger *ledger_map(void)
{
	int fd = open("ledger", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *ledger = MAP_FAILED;

	if (ftruncate(fd, sizeof(struct ledger)) == 0)
		ledger = mmap(NULL, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
		              0);
	close(fd);
	return ledger == MAP_FAILED ? NULL : ledger;
}
