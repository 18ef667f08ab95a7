/* What the chaos tests and their clients share. Any may die at any moment, so there is no lock. */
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

/* The first channel blocks, and the second drops. Each has a writer, and then its readers. */
#define N_CHANNELS 2
#define N_ROLES 4
#define N_PLACES (N_CHANNELS * N_ROLES)
#define ROLE_WRITER 0
#define ROLE_LASTING_READER 1 /* is never killed, and so keeps the channel */

struct stream {
	/* How many frames the writers have begun to commit, and how many are known to be committed.
	 */
	_Atomic uint64_t n_begun, n_committed;
	_Atomic uint64_t n_received, n_dropped, n_discarded, n_rechecked;
};

struct ledger {
	/* The highest version that anyone was told of, and in the low half its first seed. */
	_Atomic uint64_t latest[N_NAMES];
	/* Odd from before a daemon is ended until the next one serves. */
	_Atomic uint64_t era;
	atomic_bool is_over;

	_Atomic uint64_t n_steps, n_interrupted, n_publishes, n_bytes_verified, n_old_mappings;

	struct stream streams[N_CHANNELS];
	/* That the members in each place have committed or received. */
	_Atomic uint64_t n_frames[N_PLACES];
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
