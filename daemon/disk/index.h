/* A stored bundle's index, which proto/state.proto describes. These calls are for workers. */
#pragma once

#include "daemon/disk/stored.h"
#include "src/manifest/manifest.h"

/* Where one storage is. */
struct index_row {
	uint64_t offset;
	uint64_t checksum;
	uint64_t file;
};

/* A zeroed one needs no deinit. */
struct index {
	struct manifest manifest;
	struct index_row *rows; /* for each storage */
	uint8_t *home_numbers;  /* for each segment; they follow the rows */
};

/* A stored bundle's files, open. A zeroed set needs no closing. */
struct open_files {
	struct file list[STORED_MAX_FILES];
	size_t count;
};

/* They need closing even if this fails. */
int open_files_init(struct open_files *files, const struct stored *stored, struct error *error);
void open_files_deinit(struct open_files *files);

uint64_t index_count_bytes(const struct manifest *manifest);

/* Checks all but the manifest's entries. It needs index_deinit() even if this fails. */
int index_read(struct index *index, const struct stored *stored, const struct open_files *files,
               struct error *error);
void index_deinit(struct index *index);

/* Gives index_count_bytes(), zeroed where the rows go, for the caller to fill in and free. */
char *index_begin(const struct manifest *manifest, const uint8_t *home_numbers,
                  struct index_row **rows);
