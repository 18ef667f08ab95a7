#include "daemon/store/bundle.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/work/id.h"

/* About what an entry takes beside its key: it may be all that holds a tensor and a storage. */
#define ENTRY_BYTES 384

static int charge(struct bundle *bundle, uint64_t n_bytes, struct error *error)
{
	if (account_charge(bundle->account, ALLOWANCE_BUNDLES, n_bytes, error) < 0)
		return -1;
	bundle->charge += n_bytes;
	return 0;
}

int bundle_new(struct account *account, struct bundle **bundlep, struct error *error)
{
	struct bundle *bundle = calloc(1, sizeof(*bundle));

	if (!bundle)
		return error_no_memory(error);

	bundle->account = account;
	*bundlep = bundle_ref(bundle);
	return 0;
}

struct bundle *bundle_ref(struct bundle *bundle)
{
	bundle->n_refs++;
	return bundle;
}

void bundle_unref(struct bundle *bundle)
{
	if (!bundle || --bundle->n_refs > 0)
		return;

	while (bundle->weak_refs)
		bundle->weak_refs->on_gone(bundle->weak_refs);
	for (size_t i = 0; i < bundle->n_entries; i++) {
		table_remove(&bundle->keys, &bundle->entries[i]->link);
		tensor_unref(bundle->entries[i]->tensor);
		free(bundle->entries[i]);
	}
	account_refund(bundle->account, ALLOWANCE_BUNDLES, bundle->charge);
	free(bundle->entries);
	free(bundle->metadata);
	free(bundle);
}

/* The array doubles whenever the count reaches a power of two. */
static int make_room(struct bundle *bundle, struct error *error)
{
	size_t count = bundle->n_entries;
	struct bundle_entry **entries;

	if (count == BUNDLE_MAX_ENTRIES)
		return error_set(error, ERROR_LIMIT, "a bundle holds at most %d tensors",
		                 BUNDLE_MAX_ENTRIES);
	if (count & (count - 1))
		return 0;

	entries = reallocarray(bundle->entries, MAX(2 * count, 1), sizeof(struct bundle_entry *));
	if (!entries)
		return error_no_memory(error);
	bundle->entries = entries;
	return 0;
}

int bundle_add(struct bundle *bundle, const char *key, struct tensor *tensor, bool writable,
               struct error *error)
{
	size_t length = strlen(key);
	struct bundle_entry *entry;

	if (table_find(&bundle->keys, key, length))
		return error_set(error, ERROR_INVALID_ARGUMENT, "the key %s is there twice",
		                 text_quote(key).chars);
	if (make_room(bundle, error) < 0 || charge(bundle, ENTRY_BYTES + length, error) < 0)
		return -1;

	entry = malloc(sizeof(*entry) + length + 1);
	if (!entry)
		return error_no_memory(error);
	memcpy(entry->key, key, length + 1);
	if (table_add(&bundle->keys, &entry->link, entry->key, length, error) < 0) {
		free(entry);
		return -1;
	}

	entry->tensor = tensor_ref(tensor);
	entry->writable = writable;
	bundle->entries[bundle->n_entries++] = entry;
	return 0;
}

int bundle_add_metadata(struct bundle *bundle, const void *bytes, size_t n_bytes,
                        struct error *error)
{
	char *metadata;

	if (n_bytes == 0)
		return 0;
	if (charge(bundle, n_bytes, error) < 0)
		return -1;

	metadata = realloc(bundle->metadata, bundle->metadata_bytes + n_bytes);
	if (!metadata)
		return error_no_memory(error);
	memcpy(metadata + bundle->metadata_bytes, bytes, n_bytes);
	bundle->metadata = metadata;
	bundle->metadata_bytes += n_bytes;
	return 0;
}

static int check_metadata(const char *metadata, size_t n_bytes, struct error *error)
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

int bundle_seal(struct bundle *bundle, struct error *error)
{
	uint64_t walk = id_next();
	uint64_t n_largest = 0;

	if (bundle->sealed)
		return 0;
	if (check_metadata(bundle->metadata, bundle->metadata_bytes, error) < 0)
		return -1;

	for (size_t i = 0; i < bundle->n_entries; i++) {
		struct storage *storage = bundle->entries[i]->tensor->storage;

		if (tally_visit(&storage->tally, walk))
			bundle->n_bytes += storage->n_bytes;
		if (storage->n_bytes > n_largest) {
			n_largest = storage->n_bytes;
			bundle->home = storage->heap->device;
		}
		bundle->has_borrowed |= storage->heap->key.borrowed != 0;
	}
	bundle->sealed = true;
	return 0;
}

int bundle_check_writable(const struct bundle *bundle, struct error *error)
{
	for (size_t i = 0; i < bundle->n_entries; i++)
		if (!bundle->entries[i]->writable)
			return error_set(
				error, ERROR_PERMISSION_DENIED,
				"its tensor %s was published read-only: publish a copy of it, "
				"or one that was opened writable",
				text_quote(bundle->entries[i]->key).chars);
	return 0;
}

int bundle_check_access(const struct bundle *bundle, const struct credentials *user, bool writable,
                        struct error *error)
{
	for (size_t i = 0; i < bundle->n_entries; i++) {
		const struct bundle_entry *entry = bundle->entries[i];

		if (storage_check_access(entry->tensor->storage, user, writable && entry->writable,
		                         error) < 0)
			return -1;
	}
	return 0;
}
