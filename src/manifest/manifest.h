/*
 * Reading a manifest. Opening one and finding an entry take the same time at any size. No call
 * reads outside the bytes, whatever they hold, and nothing can change them: they are a private
 * copy, or a sealed memfd. Any thread may read.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "src/manifest/format.h"
#include "src/tensor/layout.h"

/* One up to this size needs no descriptor: it travels inside a reply or a record. */
#define MANIFEST_INLINE_BYTES (32 * KIB)

/* A zeroed one needs no deinit. */
struct manifest {
	const char *bytes;
	size_t n_bytes;
	bool is_mapped;
	bool is_sparse; /* see manifest_sparse() */
	int fd;
	struct manifest_header header;
	struct manifest_sections at;
};

struct manifest_storage {
	uint64_t id, n_bytes;
	uint64_t offset;
	uint32_t segment; /* its number */
};

struct manifest_entry {
	const char *key; /* in the manifest */
	bool writable;
	uint32_t storage; /* its number */
	struct layout layout;
};

/* These check only the header. The first copies the bytes, and the second borrows @fd. */
int manifest_init_copy(struct manifest *manifest, const void *bytes, size_t n_bytes,
                       struct error *error);
int manifest_init_file(struct manifest *manifest, int fd, struct error *error);
void manifest_deinit(struct manifest *manifest);

/*
 * Another way into a mapped manifest, for a few lookups. It reads @fd, and leaves the mapping
 * alone: one page fault costs as much as twenty reads. It borrows both.
 */
static inline struct manifest manifest_sparse(const struct manifest *manifest, int fd)
{
	struct manifest sparse = *manifest;

	sparse.is_sparse = true;
	sparse.fd = fd;
	return sparse;
}

/* These bytes, in the manifest or else copied to @buffer. They are zeros if they cannot be read. */
const void *manifest_read(const struct manifest *manifest, size_t offset, size_t n_bytes,
                          void *buffer);

/* Each of these checks what it gives. @number is below the header's count. */
int manifest_get_entry(const struct manifest *manifest, size_t number, struct manifest_entry *entry,
                       struct error *error);
int manifest_get_storage(const struct manifest *manifest, size_t number,
                         struct manifest_storage *storage, struct error *error);
struct manifest_segment manifest_get_segment(const struct manifest *manifest, size_t number);
/* NULL if it is damaged. */
const char *manifest_key(const struct manifest *manifest, size_t number);

/* The first entry that the index has for @key. Returns whether there is one. */
bool manifest_find(const struct manifest *manifest, const char *key, size_t *number);

/* The search for a key, in two steps. Many are faster if all are begun first. */
struct manifest_search {
	const char *key;
	uint32_t tag;
	size_t slot; /* after a search that fails, where the key belongs */
};

#define MANIFEST_SEARCHES_AT_ONCE 32

struct manifest_search manifest_begin_search(const struct manifest *manifest, const char *key);
bool manifest_end_search(const struct manifest *manifest, struct manifest_search *search,
                         size_t *number);

static inline const struct manifest_row *manifest_rows(const struct manifest *manifest)
{
	return (const void *)(manifest->bytes + manifest->at.rows);
}

static inline const uint64_t *manifest_storage_bytes(const struct manifest *manifest)
{
	return (const void *)(manifest->bytes + manifest->at.storage_bytes);
}

static inline const struct manifest_place *manifest_places(const struct manifest *manifest)
{
	return (const void *)(manifest->bytes + manifest->at.places);
}

static inline const struct manifest_segment *manifest_segments(const struct manifest *manifest)
{
	return (const void *)(manifest->bytes + manifest->at.segments);
}

static inline const char *manifest_metadata(const struct manifest *manifest)
{
	return manifest->bytes + manifest->at.metadata;
}

/* @key starts a checked record. Its flags follow its NUL and a dtype of one byte. */
static inline bool manifest_record_is_writable(const char *key)
{
	return strchr(key, '\0')[2] & MANIFEST_WRITABLE;
}

#define manifest_damaged(error, what) \
	error_set(error, ERROR_INVALID_ARGUMENT, "the manifest is damaged in %s", what)
