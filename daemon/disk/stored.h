/* A bundle in the state folder: its files, and what must be known of it while they are not read. */
#pragma once

#include "daemon/devices/home.h"
#include "daemon/disk/folder.h"

#define STORED_MAX_FILES 64

struct stored {
	unsigned n_refs;
	struct folder *folder;
	struct homes homes;
	uint64_t index_offset, index_checksum, manifest_bytes;
	uint64_t n_entries, n_bytes;
	uid_t payer;
	/* The name's storages that have had no writer since this epoch are as in the files. */
	uint32_t epoch;
	size_t n_files;
	struct data_file *files[]; /* the last has the index */
};

/* It has room for @max_files. The caller has the one reference. */
int stored_new(struct folder *folder, size_t max_files, struct stored **storedp,
               struct error *error);
/* Both accept NULL. */
struct stored *stored_ref(struct stored *stored);
void stored_unref(struct stored *stored);

uint64_t stored_count_file_bytes(const struct stored *stored);

/* Whether the modes of its memory let @user in. */
int stored_check_access(const struct stored *stored, const struct credentials *user, bool writable,
                        struct error *error);
