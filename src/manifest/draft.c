#include "src/manifest/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "src/manifest/check.h"

#define NUMBER_MAX_BYTES 9

int growing_bytes_reserve(struct growing_bytes *growing, size_t n_more, struct error *error)
{
	size_t capacity = MAX(2 * growing->capacity, growing->n_bytes + n_more);
	char *bytes;

	if (growing->n_bytes + n_more <= growing->capacity)
		return 0;
	/* From this size on, malloc() moves pages and copies nothing. Untouched ones are free. */
	if (capacity > 256 * KIB)
		capacity = MAX(capacity, 4 * MIB);
	bytes = realloc(growing->bytes, capacity);
	if (!bytes)
		return error_no_memory(error);

	growing->bytes = bytes;
	growing->capacity = capacity;
	return 0;
}

static void append(struct growing_bytes *growing, const void *bytes, size_t n_bytes)
{
	memcpy(growing->bytes + growing->n_bytes, bytes, n_bytes);
	growing->n_bytes += n_bytes;
}

static void append_numbers(struct growing_bytes *growing, const int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		uint64_t left = (uint64_t)numbers[i];

		for (; left >= 0x80; left >>= 7)
			growing->bytes[growing->n_bytes++] = (char)(left | 0x80);
		growing->bytes[growing->n_bytes++] = (char)left;
	}
}

void manifest_draft_deinit(struct manifest_draft *draft)
{
	free(draft->starts.bytes);
	free(draft->records.bytes);
	free(draft->metadata.bytes);
	*draft = (struct manifest_draft){ 0 };
}

int manifest_draft_copy(struct manifest_draft *draft, const struct manifest *manifest,
                        struct error *error)
{
	const struct manifest_header *header = &manifest->header;

	if (growing_bytes_reserve(&draft->starts, header->n_entries * sizeof(uint32_t) + 1, error) <
	            0 ||
	    growing_bytes_reserve(&draft->records, header->record_bytes + 1, error) < 0 ||
	    manifest_draft_add_metadata(draft, manifest_metadata(manifest), header->metadata_bytes,
	                                error) < 0)
		return -1;

	append(&draft->records, manifest->bytes + manifest->at.records, header->record_bytes);
	for (; draft->n_entries < header->n_entries; draft->n_entries++)
		append(&draft->starts, &manifest_rows(manifest)[draft->n_entries].record,
		       sizeof(uint32_t));
	return 0;
}

int manifest_draft_add(struct manifest_draft *draft, const char *key, const struct layout *layout,
                       bool writable, struct error *error)
{
	int64_t fields[] = { layout->dtype, layout->flags | (writable ? MANIFEST_WRITABLE : 0),
		             layout->rank, layout->offset };
	uint32_t start = (uint32_t)draft->records.n_bytes;
	size_t key_bytes = strlen(key) + 1;

	if (draft->n_entries == MANIFEST_MAX_ENTRIES)
		return error_set(error, ERROR_LIMIT, "a bundle holds at most %d tensors",
		                 MANIFEST_MAX_ENTRIES);
	if (growing_bytes_reserve(&draft->starts, sizeof(start), error) < 0 ||
	    growing_bytes_reserve(&draft->records,
	                          key_bytes + (ARRAY_SIZE(fields) + 2 * (size_t)layout->rank) *
	                                              NUMBER_MAX_BYTES,
	                          error) < 0)
		return -1;

	append(&draft->starts, &start, sizeof(start));
	append(&draft->records, key, key_bytes);
	append_numbers(&draft->records, fields, ARRAY_SIZE(fields));
	append_numbers(&draft->records, layout->shape, layout->rank);
	append_numbers(&draft->records, layout->strides, layout->rank);
	draft->n_entries++;
	return 0;
}

int manifest_draft_add_metadata(struct manifest_draft *draft, const void *bytes, size_t n_bytes,
                                struct error *error)
{
	if (n_bytes == 0)
		return 0;
	if (n_bytes > MANIFEST_MAX_METADATA_BYTES - draft->metadata.n_bytes)
		return error_set(error, ERROR_LIMIT, "the metadata is past the limit of %d bytes",
		                 MANIFEST_MAX_METADATA_BYTES);
	if (growing_bytes_reserve(&draft->metadata, n_bytes, error) < 0)
		return -1;

	append(&draft->metadata, bytes, n_bytes);
	return 0;
}

static uint32_t record_start(const struct manifest_draft *draft, size_t number)
{
	return ((const uint32_t *)(const void *)draft->starts.bytes)[number];
}

bool manifest_draft_is_writable(const struct manifest_draft *draft, size_t number)
{
	return manifest_record_is_writable(draft->records.bytes + record_start(draft, number));
}

static void write_section(char *bytes, size_t at, const void *section, size_t n_bytes)
{
	if (n_bytes > 0)
		memcpy(bytes + at, section, n_bytes);
}

/* @bytes are @manifest's own, zeroed. */
static int fill(char *bytes, const struct manifest *manifest, const struct manifest_draft *draft,
                const struct manifest_placement *placement, struct error *error)
{
	const struct manifest_sections *at = &manifest->at;
	struct manifest_place *places = (void *)(bytes + at->places);
	struct manifest_row *rows = (void *)(bytes + at->rows);
	uint64_t *storage_bytes = (void *)(bytes + at->storage_bytes);
	uint32_t *index = (void *)(bytes + at->index);

	write_section(bytes, 0, &manifest->header, sizeof(manifest->header));
	write_section(bytes, at->records, draft->records.bytes, draft->records.n_bytes);
	write_section(bytes, at->metadata, draft->metadata.bytes, draft->metadata.n_bytes);
	write_section(bytes, at->segments, placement->segments,
	              placement->n_segments * sizeof(*placement->segments));
	for (size_t i = 0; i < placement->n_storages; i++) {
		const struct manifest_storage *storage = &placement->storages[i];

		storage_bytes[i] = storage->n_bytes;
		places[i] = (struct manifest_place){ storage->id, storage->offset,
			                             storage->segment };
	}

	for (size_t i = 0; i < draft->n_entries; i++) {
		const char *key = draft->records.bytes + record_start(draft, i);
		struct manifest_search search = manifest_begin_search(manifest, key);
		size_t twin;

		rows[i] = (struct manifest_row){ record_start(draft, i),
			                         placement->storage_numbers[i] };
		if (manifest_end_search(manifest, &search, &twin))
			return error_set(error, ERROR_INVALID_ARGUMENT, "the key %s is there twice",
			                 text_quote(key).chars);
		index[search.slot] = search.tag + (uint32_t)i + 1;
	}
	return 0;
}

static int seal(const struct manifest *built, struct manifest *manifest, int *fdp,
                struct error *error)
{
	int fd = memfd_create("manifest", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	int r;

	errno = fd < 0 ? errno : ENOMEM; /* for a short write */
	if (fd < 0 || write(fd, built->bytes, built->n_bytes) != (ssize_t)built->n_bytes ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		r = error_errno(error, errno, "cannot make a manifest of %s",
		                text_size(built->n_bytes).chars);
	else
		r = manifest_init_file(manifest, fd, error);
	if (r == 0)
		*fdp = fd;
	else if (fd >= 0)
		close(fd);
	return r;
}

int manifest_build(const struct manifest_draft *draft, const struct manifest_placement *placement,
                   struct manifest *manifest, int *fd, struct error *error)
{
	struct manifest built = { .header = { .format = MANIFEST_FORMAT,
		                              .n_entries = (uint32_t)draft->n_entries,
		                              .n_storages = (uint32_t)placement->n_storages,
		                              .n_segments = (uint32_t)placement->n_segments,
		                              .record_bytes = (uint32_t)draft->records.n_bytes,
		                              .metadata_bytes = (uint32_t)draft->metadata.n_bytes,
		                              .hash_key = hash_key_random() } };
	char *bytes;
	int r;

	if (manifest_check_metadata(draft->metadata.bytes, draft->metadata.n_bytes, error) < 0)
		return -1;
	memcpy(built.header.magic, MANIFEST_MAGIC, sizeof(built.header.magic));
	built.at = manifest_lay_out(&built.header);
	built.n_bytes = built.at.end;
	built.bytes = bytes = calloc(1, built.n_bytes);
	if (!bytes)
		return error_no_memory(error);

	r = fill(bytes, &built, draft, placement, error);
	if (r == 0 && built.n_bytes <= MANIFEST_INLINE_BYTES) {
		*manifest = built;
		*fd = -1;
		return 0;
	}
	if (r == 0)
		r = seal(&built, manifest, fd, error);
	free(bytes);
	return r;
}
