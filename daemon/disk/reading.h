/* Reads a stored bundle, on the folder's workers: first its index, and then its storages. */
#pragma once

#include "daemon/disk/chunk.h"
#include "daemon/work/progress.h"
#include "daemon/work/waiter.h"

/* The caller sets the first part, zeroes the rest, and keeps what it points at. */
struct reading {
	const struct stored *stored;
	struct progress *progress;
	struct waiter *waiter; /* is done later, after each of the two parts */
	/* On the worker, in the second part: where a storage goes. */
	struct range (*locate)(struct reading *reading, uint32_t storage);

	/* After the first part. The manifest is checked whole. */
	struct index index;
	size_t first_read_only;

	struct job job;
	struct open_files files;
	struct piece *pieces;
	struct chunk_cursor cursor;
};

void reading_start_index(struct reading *reading);
/* It succeeds only if every storage has its checksum. */
void reading_start_storages(struct reading *reading);
void reading_deinit(struct reading *reading);
