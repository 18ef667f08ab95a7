#include "daemon/disk/index.h"

#include <stdlib.h>

/* Past the largest manifest, with a row and a segment for each of its entries. */
#define MAX_INDEX_BYTES (2 * GIB)

int open_files_init(struct open_files *files, const struct stored *stored, struct error *error)
{
	for (files->count = 0; files->count < stored->n_files;) {
		size_t i = files->count++;

		if (data_file_open(stored->folder, stored->files[i], &files->list[i], error) < 0)
			return -1;
	}
	return 0;
}

void open_files_deinit(struct open_files *files)
{
	while (files->count > 0)
		file_close(&files->list[--files->count]);
}

static uint64_t count_row_bytes(const struct manifest *manifest)
{
	return manifest->header.n_storages * sizeof(struct index_row);
}

uint64_t index_count_bytes(const struct manifest *manifest)
{
	return align_up(manifest->n_bytes, 8) + count_row_bytes(manifest) +
	       manifest->header.n_segments;
}

char *index_begin(const struct manifest *manifest, const uint8_t *home_numbers,
                  struct index_row **rows)
{
	char *bytes = calloc(1, index_count_bytes(manifest));

	if (!bytes)
		return NULL;

	memcpy(bytes, manifest->bytes, manifest->n_bytes);
	*rows = (void *)(bytes + align_up(manifest->n_bytes, 8));
	memcpy(*rows + manifest->header.n_storages, home_numbers, manifest->header.n_segments);
	return bytes;
}

static bool fits(const struct index *index, const struct stored *stored)
{
	const struct manifest *manifest = &index->manifest;
	uint64_t n_left = stored->n_bytes;

	for (uint32_t i = 0; i < manifest->header.n_segments; i++)
		if (index->home_numbers[i] >= stored->homes.count)
			return false;
	for (uint32_t i = 0; i < manifest->header.n_storages; i++) {
		uint64_t n_bytes = manifest_storage_bytes(manifest)[i];
		const struct index_row *row = &index->rows[i];

		if (row->file >= stored->n_files || n_bytes > n_left ||
		    row->offset > stored->files[row->file]->n_bytes ||
		    n_bytes > stored->files[row->file]->n_bytes - row->offset)
			return false;
		n_left -= n_bytes;
	}
	return n_left == 0 && manifest->header.n_entries == stored->n_entries;
}

/* Returns 1 if the bytes are no index of this bundle. */
static int parse(struct index *index, const struct stored *stored, const char *bytes,
                 uint64_t n_bytes, struct error *error)
{
	uint64_t n_first = align_up(stored->manifest_bytes, 8);
	struct manifest manifest;

	if (checksum(bytes, n_bytes, 0) != stored->index_checksum ||
	    stored->manifest_bytes > n_bytes)
		return 1;
	if (manifest_init_copy(&manifest, bytes, stored->manifest_bytes, error) < 0)
		return error->code == ERROR_OUT_OF_MEMORY ? -1 : 1;
	index->manifest = manifest;
	if (index_count_bytes(&manifest) != n_bytes)
		return 1;

	index->rows = malloc(n_bytes - n_first + 1);
	if (!index->rows)
		return error_no_memory(error);
	memcpy(index->rows, bytes + n_first, n_bytes - n_first);
	index->home_numbers = (uint8_t *)(index->rows + manifest.header.n_storages);
	return !fits(index, stored);
}

int index_read(struct index *index, const struct stored *stored, const struct open_files *files,
               struct error *error)
{
	const struct file *file = &files->list[stored->n_files - 1];
	uint64_t n_bytes = stored->files[stored->n_files - 1]->n_bytes - stored->index_offset;
	char *bytes;
	int r;

	*index = (struct index){ 0 };
	if (n_bytes > MAX_INDEX_BYTES)
		return file_refuse_as_damaged(file, "its index is too large", error);
	bytes = malloc(n_bytes + 1);
	if (!bytes)
		return error_no_memory(error);

	r = file_read(file, bytes, n_bytes, stored->index_offset, error);
	if (r == 0)
		r = parse(index, stored, bytes, n_bytes, error);
	free(bytes);
	return r > 0 ? file_refuse_as_damaged(file, "its index is wrong", error) : r;
}

void index_deinit(struct index *index)
{
	manifest_deinit(&index->manifest);
	free(index->rows);
	*index = (struct index){ 0 };
}
