/*
 * Writes a bundle to a new data file, on the folder's worker. What an earlier stored bundle of the
 * name, its base, has already is not written again. It is planned first, so that the new file's
 * size is known and counted before any of it is there.
 */
#pragma once

#include "daemon/disk/chunk.h"
#include "daemon/work/progress.h"
#include "daemon/work/waiter.h"

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct writing {
	struct folder *folder;
	const struct manifest *manifest;
	const uint8_t *home_numbers; /* for each segment */
	const struct stored *base;   /* or NULL */
	bool is_same_bundle;         /* as the base's */
	struct progress *progress;
	struct waiter *waiter; /* is done later, after each of the two parts */
	/*
	 * On the worker: sets each piece's range. For one that the base has, it sets the row from
	 * @base, which is NULL if that cannot be read, and says whether it is done or doubted.
	 */
	int (*describe)(struct writing *writing, const struct index *base, struct piece *pieces,
	                struct error *error);

	/* After the plan. No bytes means that the base is right as it is. */
	uint64_t n_file_bytes;
	uint64_t kept_files; /* a bit for each of the base's that is still needed */

	struct job job;
	struct stored *stored;
	struct piece *pieces;
	struct chunk_cursor cursor;
	char *buffer;
	struct file file;
	uint64_t n_flushed_bytes, n_flushing_bytes;
};

void writing_start_plan(struct writing *writing);
/* @stored has the kept files, and then the new one. It gets the rest when that is synced. */
void writing_start(struct writing *writing, struct stored *stored);
void writing_deinit(struct writing *writing);
