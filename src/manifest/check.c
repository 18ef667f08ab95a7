#include "src/manifest/check.h"

#include <stdatomic.h>
#include <string.h>

#define ENTRIES_PER_TASK 16384

struct check {
	const struct manifest *manifest;
	_Atomic size_t first_read_only;
	atomic_bool has_failed;
	struct error *error; /* for the first task that fails */
};

static void note_read_only(struct check *check, size_t number)
{
	size_t first = check->first_read_only;

	while (number < first &&
	       !atomic_compare_exchange_weak(&check->first_read_only, &first, number))
		;
}

static int check_entry(struct check *check, size_t number, struct manifest_search *search,
                       struct error *error)
{
	const struct manifest *manifest = check->manifest;
	struct manifest_storage storage;
	struct manifest_entry entry;
	size_t length;

	if (manifest_get_entry(manifest, number, &entry, error) < 0 ||
	    manifest_get_storage(manifest, entry.storage, &storage, error) < 0)
		return -1;

	length = strlen(entry.key);
	if (text_valid_length(entry.key, length) != length)
		return manifest_damaged(error, "a key");
	*search = manifest_begin_search(manifest, entry.key);
	if (entry.writable && !manifest_segments(manifest)[storage.segment].is_written)
		return manifest_damaged(error, "a segment");
	if (!entry.writable)
		note_read_only(check, number);
	return 0;
}

static int check_some(struct check *check, size_t first, size_t count, struct error *error)
{
	struct manifest_search searches[MANIFEST_SEARCHES_AT_ONCE];
	size_t found;

	for (size_t i = 0; i < count; i++)
		if (check_entry(check, first + i, &searches[i], error) < 0)
			return -1;
	/* Of two equal keys, one would be found under the other's number. */
	for (size_t i = 0; i < count; i++)
		if (!manifest_end_search(check->manifest, &searches[i], &found) ||
		    found != first + i)
			return manifest_damaged(error, "its index");
	return 0;
}

static void check_entries(void *context, int64_t task)
{
	struct check *check = context;
	size_t first = (size_t)task * ENTRIES_PER_TASK;
	size_t end = MIN(first + ENTRIES_PER_TASK, check->manifest->header.n_entries);
	struct error error;

	for (size_t i = first; i < end && !check->has_failed; i += MANIFEST_SEARCHES_AT_ONCE)
		if (check_some(check, i, MIN(end - i, MANIFEST_SEARCHES_AT_ONCE), &error) < 0 &&
		    !atomic_exchange(&check->has_failed, true))
			*check->error = error;
}

/* Storages and segments are numbered in the order of their first use, and all are used. */
static int check_numbering(const struct manifest *manifest, struct error *error)
{
	const struct manifest_place *places = manifest_places(manifest);
	uint32_t n_storages = 0, n_segments = 0;

	for (size_t i = 0; i < manifest->header.n_entries; i++) {
		uint32_t storage = manifest_rows(manifest)[i].storage;

		if (storage > n_storages || places[storage].segment > n_segments)
			return manifest_damaged(error, "its numbering");
		n_storages += storage == n_storages;
		n_segments += places[storage].segment == n_segments;
	}
	if (n_storages != manifest->header.n_storages || n_segments != manifest->header.n_segments)
		return manifest_damaged(error, "its numbering");
	return 0;
}

int manifest_check_metadata(const char *metadata, size_t n_bytes, struct error *error)
{
	size_t n_valid = text_valid_length(metadata, n_bytes);
	size_t n_ends = 0;

	if (n_valid != n_bytes)
		return error_set(
			error, ERROR_INVALID_ARGUMENT, "the metadata is not UTF-8 text at %s",
			text_quote_bytes(metadata + n_valid, MIN(n_bytes - n_valid, 16)).chars);

	for (size_t i = 0; i < n_bytes; i++)
		n_ends += metadata[i] == '\0';
	if (n_ends % 2 != 0 || (n_bytes > 0 && metadata[n_bytes - 1] != '\0'))
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"the metadata is not pairs of a key and a value, each ended by NUL");
	return 0;
}

int manifest_check(const struct manifest *manifest, struct thread_pool *pool,
                   size_t *first_read_only, struct error *error)
{
	int64_t n_tasks = divide_up(manifest->header.n_entries, ENTRIES_PER_TASK);
	struct check check = { .manifest = manifest, .first_read_only = SIZE_MAX, .error = error };

	if (pool)
		thread_pool_run(pool, n_tasks, check_entries, &check);
	for (int64_t i = 0; !pool && i < n_tasks; i++)
		check_entries(&check, i);
	if (check.has_failed || check_numbering(manifest, error) < 0)
		return -1;
	*first_read_only = check.first_read_only;
	return manifest_check_metadata(manifest_metadata(manifest), manifest->header.metadata_bytes,
	                               error);
}
