/*
 * The state folder: its data files, what they count against, and the workers that touch them. A
 * data file is removed once nothing refers to it. All this belongs to the event thread.
 */
#pragma once

#include <sys/types.h>

#include "daemon/disk/file.h"
#include "daemon/work/worker.h"
#include "src/base/table.h"
#include "src/base/thread_pool.h"

struct data_file {
	struct table_link link;
	struct {
		struct name_key key;
		uint64_t id;
	} which;
	uint64_t n_bytes;
	struct payer *payer;
	unsigned n_refs;
	bool is_in_doubt;       /* a name's file may list it, so it stays until the next start */
	struct data_file *next; /* among those that are to be removed */
};

struct payer {
	struct table_link link;
	uid_t uid;
	uint64_t n_bytes;
};

struct folder {
	const struct directory *directory;
	struct device *host;
	/* Apart from each other, so that no open waits for a sync, and from all that is not the
	 * disk's. */
	struct worker *writer, *reader;
	struct thread_pool *pool; /* the reader's */

	uint64_t n_total_bytes;                 /* of the file system */
	uint64_t bytes_limit, user_bytes_limit; /* the owner's to set */
	uint64_t n_bytes;
	struct table files, payers;
	_Atomic uint64_t n_written_bytes, n_read_bytes;
	_Atomic uint64_t n_steps; /* of the writer: while they rise, the disk is not stuck */

	struct table doubts;      /* see name_file.h */
	struct table unreadables; /* see scan.h */
	/* Until all names are restored, and once the daemon is leaving, a reference proves nothing.
	 */
	bool removes_unused;
	struct data_file *doomed, *being_removed;
	struct job removal;
};

/* It borrows @directory, and has no workers yet. */
void folder_init(struct folder *folder, const struct directory *directory);
int folder_start(struct folder *folder, struct event_base *base, struct device *host,
                 struct error *error);
bool folder_is_idle(const struct folder *folder);
/* It must be idle, and have no files in use. */
void folder_deinit(struct folder *folder);

/* The limit, or if there is none, the size of the file system. */
static inline uint64_t folder_shown_limit(const struct folder *folder)
{
	return folder->bytes_limit == UINT64_MAX ? folder->n_total_bytes : folder->bytes_limit;
}

/* What the folder's limit leaves, and what a user's does. */
uint64_t folder_left(const struct folder *folder);
uint64_t folder_left_for_user(const struct folder *folder, uid_t uid);

/* Counts a file that is about to be made, if the limits allow it. The caller has a reference. */
int data_file_new(struct folder *folder, struct name_key key, uid_t uid, uint64_t n_bytes,
                  struct data_file **filep, struct error *error);
/* The same for one that is there, whatever the limits. */
int data_file_get(struct folder *folder, struct name_key key, uint64_t id, uid_t uid,
                  uint64_t n_bytes, struct data_file **filep, struct error *error);
void data_file_unref(struct folder *folder, struct data_file *file);

/* On a worker: opens it to read, and checks its header and size. As file_open() otherwise. */
int data_file_open(const struct folder *folder, const struct data_file *data, struct file *file,
                   struct error *error);
