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

/* Each model is changed by one tenant, whose place is the remainder. */
#define N_MODELS 10
#define N_MODEL_WEIGHTS 4
#define N_TENANTS 3

static inline bool model_is_persistent(int model)
{
	return model % 2 == 0;
}

/* Seeds count from 1, and each write has a new one. */
struct tenancy {
	_Atomic uint64_t last_seed; /* that has been begun */
	/* The least that each weight may have: now, and after a power cut. */
	_Atomic uint64_t seeds[N_MODEL_WEIGHTS], lasting_seeds[N_MODEL_WEIGHTS];
	_Atomic uint64_t version; /* that was last acknowledged */
	atomic_bool is_in_doubt;  /* a later one may yet take effect */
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

	int64_t n_model_bytes; /* of the largest */
	struct tenancy tenancies[N_MODELS];
	_Atomic uint64_t n_refused, n_writes, n_checks;
};

static inline void ledger_raise(_Atomic uint64_t *number, uint64_t least)
{
	uint64_t known = *number;

	while (known < least && !atomic_compare_exchange_weak(number, &known, least))
		;
}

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
