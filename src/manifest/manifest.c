#include "src/manifest/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEEDED_SEALS (F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW)

/* A key, its NUL, and numbers of up to 9 bytes. */
#define RECORD_MAX_BYTES (MANIFEST_MAX_KEY_BYTES + 1 + 9 * (4 + 2 * LAYOUT_MAX_RANK))

/* An element of a section, as a value. */
#define READ_AT(manifest, section, type, number)                                                \
	__extension__({                                                                         \
		type buffer;                                                                    \
		*(const type *)view(manifest, (manifest)->at.section + (number) * sizeof(type), \
		                    sizeof(type), &buffer);                                     \
	})

static inline const void *view(const struct manifest *manifest, size_t offset, size_t n_bytes,
                               void *buffer)
{
	if (!manifest->is_sparse)
		return manifest->bytes + offset;
	if (pread(manifest->fd, buffer, n_bytes, (off_t)offset) != (ssize_t)n_bytes)
		memset(buffer, 0, n_bytes);
	return buffer;
}

const void *manifest_read(const struct manifest *manifest, size_t offset, size_t n_bytes,
                          void *buffer)
{
	return view(manifest, offset, n_bytes, buffer);
}

/* Frees the bytes if it fails. */
static int read_header(struct manifest *manifest, const struct manifest *source,
                       struct error *error)
{
	struct manifest_header *header = &manifest->header;
	int r = 0;

	memmove(header, view(source, 0, sizeof(*header), header), sizeof(*header));
	manifest->at = manifest_lay_out(header);
	if (memcmp(header->magic, MANIFEST_MAGIC, sizeof(header->magic)) != 0)
		r = manifest_damaged(error, "its first bytes");
	else if (header->format != MANIFEST_FORMAT)
		r = error_set(error, ERROR_UNSUPPORTED,
		              "the manifest has format %u, and tcopy %s reads %d: upgrade it",
		              header->format, PACKAGE_VERSION, MANIFEST_FORMAT);
	else if (header->n_entries > MANIFEST_MAX_ENTRIES ||
	         header->n_storages > header->n_entries ||
	         header->n_segments > header->n_storages ||
	         header->metadata_bytes > MANIFEST_MAX_METADATA_BYTES ||
	         manifest->at.end != manifest->n_bytes)
		r = manifest_damaged(error, "its sizes");
	if (r < 0)
		manifest_deinit(manifest);
	return r;
}

int manifest_init_copy(struct manifest *manifest, const void *bytes, size_t n_bytes,
                       struct error *error)
{
	char *copy;

	if (n_bytes < sizeof(struct manifest_header))
		return manifest_damaged(error, "its sizes");
	copy = malloc(n_bytes);
	if (!copy)
		return error_no_memory(error);

	*manifest = (struct manifest){ .bytes = memcpy(copy, bytes, n_bytes), .n_bytes = n_bytes };
	return read_header(manifest, manifest, error);
}

int manifest_init_file(struct manifest *manifest, int fd, struct error *error)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct manifest sparse;
	struct stat status;
	void *bytes;

	if (seals < 0 || (seals & NEEDED_SEALS) != NEEDED_SEALS)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the manifest is not sealed");
	if (fstat(fd, &status) < 0 || (size_t)status.st_size < sizeof(struct manifest_header))
		return manifest_damaged(error, "its sizes");
	bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return error_errno(error, errno, "cannot map a manifest");

	*manifest = (struct manifest){ .bytes = bytes,
		                       .n_bytes = (size_t)status.st_size,
		                       .is_mapped = true };
	sparse = manifest_sparse(manifest, fd);
	return read_header(manifest, &sparse, error);
}

void manifest_deinit(struct manifest *manifest)
{
	if (manifest->is_mapped)
		munmap((void *)manifest->bytes, manifest->n_bytes);
	else
		free((void *)manifest->bytes);
	*manifest = (struct manifest){ 0 };
}

/* An entry's record, and maybe some of what follows it. */
struct record {
	struct manifest_row row;
	const char *key, *numbers, *end;
	char buffer[RECORD_MAX_BYTES];
};

static bool read_record(const struct manifest *manifest, size_t number, struct record *record)
{
	size_t n_bytes = manifest->header.record_bytes;

	record->row = READ_AT(manifest, rows, struct manifest_row, number);
	if (record->row.record >= n_bytes)
		return false;

	n_bytes = MIN(n_bytes - record->row.record, RECORD_MAX_BYTES);
	record->key = view(manifest, manifest->at.records + record->row.record, n_bytes,
	                   record->buffer);
	record->end = record->key + n_bytes;
	record->numbers = memchr(record->key, '\0', MIN(n_bytes, MANIFEST_MAX_KEY_BYTES + 1));
	if (!record->numbers)
		return false;
	record->numbers++;
	return true;
}

static const char *lasting_key(const struct manifest *manifest, const struct record *record)
{
	return manifest->bytes + manifest->at.records + record->row.record;
}

const char *manifest_key(const struct manifest *manifest, size_t number)
{
	struct record record;

	return read_record(manifest, number, &record) ? lasting_key(manifest, &record) : NULL;
}

/* Each has at most 63 bits, in as few bytes as they need. Returns where they end, or NULL. */
static const char *read_numbers(const char *next, const char *end, int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		unsigned shift = 0;

		numbers[i] = 0;
		do {
			if (next == end || shift > 56)
				return NULL;
			numbers[i] |= (int64_t)(*next & 0x7f) << shift;
			shift += 7;
		} while (*next++ & 0x80);
		if (shift > 7 && next[-1] == 0)
			return NULL;
	}
	return next;
}

int manifest_get_entry(const struct manifest *manifest, size_t number, struct manifest_entry *entry,
                       struct error *error)
{
	enum {
		DTYPE,
		FLAGS,
		RANK,
		OFFSET,
		N_FIELDS
	};
	int64_t fields[N_FIELDS], dims[2 * LAYOUT_MAX_RANK];
	struct record record;
	const char *next;

	if (!read_record(manifest, number, &record) ||
	    record.row.storage >= manifest->header.n_storages ||
	    !(next = read_numbers(record.numbers, record.end, fields, N_FIELDS)) ||
	    fields[FLAGS] >= 2 * MANIFEST_WRITABLE || fields[RANK] > LAYOUT_MAX_RANK ||
	    !read_numbers(next, record.end, dims, 2 * (size_t)fields[RANK]))
		return manifest_damaged(error, "an entry");

	entry->key = lasting_key(manifest, &record);
	entry->storage = record.row.storage;
	entry->writable = fields[FLAGS] & MANIFEST_WRITABLE;
	if (layout_init(&entry->layout, fields[DTYPE], fields[RANK], dims, dims + fields[RANK],
	                fields[OFFSET], error) < 0 ||
	    layout_set_flags(&entry->layout, fields[FLAGS] & LAYOUT_CONJUGATE,
	                     fields[FLAGS] & LAYOUT_NEGATE, error) < 0 ||
	    layout_check_bounds(&entry->layout,
	                        READ_AT(manifest, storage_bytes, uint64_t, entry->storage),
	                        error) < 0)
		return error_prefix(error, "the manifest is damaged in an entry");
	return 0;
}

int manifest_get_storage(const struct manifest *manifest, size_t number,
                         struct manifest_storage *storage, struct error *error)
{
	struct manifest_place place = READ_AT(manifest, places, struct manifest_place, number);
	struct manifest_segment segment;

	*storage = (struct manifest_storage){ place.storage_id,
		                              READ_AT(manifest, storage_bytes, uint64_t, number),
		                              place.offset, place.segment };
	if (storage->segment >= manifest->header.n_segments)
		return manifest_damaged(error, "a storage");
	segment = manifest_get_segment(manifest, storage->segment);
	if (segment.n_bytes > LAYOUT_MAX_BYTES || storage->offset > segment.n_bytes ||
	    storage->n_bytes > segment.n_bytes - storage->offset ||
	    (storage->n_bytes == 0) != (segment.id == 0))
		return manifest_damaged(error, "a storage");
	return 0;
}

struct manifest_segment manifest_get_segment(const struct manifest *manifest, size_t number)
{
	return READ_AT(manifest, segments, struct manifest_segment, number);
}

struct manifest_search manifest_begin_search(const struct manifest *manifest, const char *key)
{
	uint64_t hash = hash_bytes(&manifest->header.hash_key, key, strlen(key));
	size_t slot = (hash >> 32) * manifest_count_slots(&manifest->header) >> 32;

	if (!manifest->is_sparse)
		__builtin_prefetch(manifest->bytes + manifest->at.index + slot * sizeof(uint32_t));
	return (struct manifest_search){ key, (uint32_t)hash << MANIFEST_NUMBER_BITS, slot };
}

bool manifest_end_search(const struct manifest *manifest, struct manifest_search *search,
                         size_t *number)
{
	size_t n_slots = manifest_count_slots(&manifest->header);
	struct record record;

	for (int i = 0; i < MANIFEST_MAX_PROBES; i++) {
		uint32_t held = READ_AT(manifest, index, uint32_t, search->slot);

		if (held == 0)
			return false;
		/* A slot with another key's tag gives a number past the last entry. */
		*number = (uint32_t)(held - search->tag - 1);
		if (*number < manifest->header.n_entries &&
		    read_record(manifest, *number, &record) && strcmp(record.key, search->key) == 0)
			return true;
		search->slot = search->slot + 1 < n_slots ? search->slot + 1 : 0;
	}
	return false;
}

bool manifest_find(const struct manifest *manifest, const char *key, size_t *number)
{
	struct manifest_search search = manifest_begin_search(manifest, key);

	return manifest_end_search(manifest, &search, number);
}
