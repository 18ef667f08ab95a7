/* The state folder's disk, in a file that the test shares with shim.so. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/base/util.h"

#define DISK_FOLDER "state"
#define DISK_MAX_EVENTS 256
#define DISK_NAME_BYTES 64

enum call {
	CALL_OPEN,
	CALL_READ,
	CALL_MAKE_FOLDER,
	CALL_SYNC_PARENT,
	CALL_CREATE,
	CALL_RENAME,
	CALL_UNLINK,
	CALL_SYNC_FOLDER,
	CALL_RESERVE,
	CALL_WRITE,
	CALL_FLUSH, /* sync_file_range(), which promises nothing */
	CALL_SYNC_FILE,
	N_CALLS
};

/* Sets of them. */
#define CALL(name) (1U << CALL_##name)
#define ALL_CALLS ((1U << N_CALLS) - 1)
#define READING_CALLS (CALL(OPEN) | CALL(READ))
#define CHANGING_CALLS (ALL_CALLS & ~READING_CALLS)

/* A change that has succeeded. */
struct event {
	enum call call;
	char name[DISK_NAME_BYTES], old_name[DISK_NAME_BYTES];
	uint64_t inode, offset, n_bytes;
	size_t data; /* where a write's bytes are, in the journal's */
};

struct journal {
	_Atomic size_t n_events;
	size_t n_data_bytes;
	struct event events[DISK_MAX_EVENTS];
	char data[16 * MIB];
};

struct disk {
	/*
	 * The calls in this set are counted from 1. The one with the trap's number fails with that
	 * errno, or with none, waits until the set is cleared. So do all later ones, if it lasts.
	 */
	_Atomic unsigned trapped_calls;
	_Atomic int trap, failure, n_calls;
	atomic_bool trap_lasts;

	atomic_bool has_sprung;
	struct event first_caught;

	atomic_bool is_recording;
	atomic_bool is_changing_entry; /* a rename or an unlink may show, and not yet be recorded */
	struct journal journal;
};

/* NULL after a failure. */
static inline struct disk *disk_map(void)
{
	int fd = open("disk", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	void *disk = MAP_FAILED;

	if (ftruncate(fd, sizeof(struct disk)) == 0)
		disk = mmap(NULL, sizeof(struct disk), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return disk == MAP_FAILED ? NULL : disk;
}
