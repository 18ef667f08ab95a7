#include "client/api/revision.h"

#include <stdlib.h>

#include "client/api/api.h"
#include "client/copy/pair.h"

/* Any other fate is the number of the change that replaces the entry, plus 1. */
#define FATE_KEPT 0
#define FATE_REMOVED UINT32_MAX

struct replacement {
	struct end replaced;
	uint32_t fate;
};

static int find_largest(struct revision *revision, struct error *error)
{
	const struct manifest *manifest = revision->precedents.base;
	uint64_t n_largest_bytes = 0;
	size_t largest = 0;

	revision->precedents.are_writable = true;
	for (size_t i = 0; i < manifest->header.n_entries; i++) {
		struct manifest_entry entry;

		if (manifest_get_entry(manifest, i, &entry, error) < 0)
			return -1;
		revision->precedents.are_writable &= entry.writable;
		if (manifest_storage_bytes(manifest)[entry.storage] > n_largest_bytes) {
			n_largest_bytes = manifest_storage_bytes(manifest)[entry.storage];
			largest = i;
		}
	}
	if (manifest->header.n_entries == 0)
		return 0;

	revision->precedents.largest = bundle_describe_entry(revision->base, largest, error);
	return revision->precedents.largest ? 0 : -1;
}

static int mark_replaced(struct revision *revision, size_t change, struct error *error)
{
	const char *key = revision->keys[change];
	struct wire_text checked;
	size_t number;

	if (api_require(key, error) < 0 || wire_to_key(wire_from_string(key), &checked, error) < 0)
		return error_prefix(error, "input %zu", change);
	if (!manifest_find(revision->precedents.base, key, &number))
		return 0;
	if (revision->fates[number] != FATE_KEPT)
		return error_set(error, ERROR_INVALID_ARGUMENT, "the key %s is there twice",
		                 text_quote(key).chars);

	revision->fates[number] = (uint32_t)change + 1;
	revision->precedents.replaced[change] = bundle_describe_entry(revision->base, number,
	                                                              error);
	return revision->precedents.replaced[change] ? 0 : -1;
}

static int mark_removed(struct revision *revision, const char *key, struct error *error)
{
	size_t number;

	if (!key)
		return error_set(error, ERROR_INVALID_ARGUMENT, "a key to remove is NULL");
	if (!manifest_find(revision->precedents.base, key, &number))
		return bundle_refuse_key(revision->base, key, error);
	if (revision->fates[number] != FATE_KEPT && revision->fates[number] != FATE_REMOVED)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the key %s cannot be both changed and removed",
		                 text_quote(key).chars);

	revision->fates[number] = FATE_REMOVED;
	return 0;
}

static int compare_elements(const void *left, const void *right)
{
	const struct replacement *a = left, *b = right;

	return end_compare(&a->replaced, &b->replaced);
}

static int compare_replacements(const void *left, const void *right)
{
	const struct replacement *a = left, *b = right;
	int order = compare_elements(a, b);

	return order ? order : a->fate < b->fate ? -1 : 1;
}

/* Sorts them, and leaves the first change of each set of tied keys. Gives their number. */
static size_t list_replacements(const struct revision *revision, struct replacement *list)
{
	size_t count = 0, n_unique = 0;

	for (size_t i = 0; i < revision->n_changes; i++) {
		struct handle *replaced = revision->precedents.replaced[i];
		struct layout layout;

		if (replaced)
			handle_get_layout(replaced, &layout);
		if (replaced && layout_count(&layout) > 0)
			list[count++] = (struct replacement){ { .handle = replaced },
				                              (uint32_t)i + 1 };
	}
	qsort(list, count, sizeof(*list), compare_replacements);
	for (size_t i = 0; i < count; i++)
		if (n_unique == 0 || compare_elements(&list[i], &list[n_unique - 1]) != 0)
			list[n_unique++] = list[i];
	return n_unique;
}

static int mark_if_tied(struct revision *revision, size_t number, const struct replacement *list,
                        size_t count, struct error *error)
{
	struct replacement entry = { .replaced.handle = bundle_describe_entry(revision->base,
		                                                              number, error) };
	const struct replacement *twin;

	if (!entry.replaced.handle)
		return -1;

	twin = bsearch(&entry, list, count, sizeof(*list), compare_elements);
	if (twin)
		revision->fates[number] = twin->fate;
	free(entry.replaced.handle);
	return 0;
}

static int mark_tied(struct revision *revision, struct error *error)
{
	const struct manifest_header *header = &revision->precedents.base->header;
	struct replacement *list;
	size_t count;
	int r = 0;

	if (header->n_storages == header->n_entries)
		return 0;
	list = calloc(revision->n_changes + 1, sizeof(*list));
	if (!list)
		return error_no_memory(error);

	count = list_replacements(revision, list);
	for (size_t i = 0; r == 0 && count > 0 && i < header->n_entries; i++)
		if (revision->fates[i] == FATE_KEPT)
			r = mark_if_tied(revision, i, list, count, error);
	free(list);
	return r;
}

int revision_init(struct revision *revision, const char *const *remove, size_t n_remove,
                  struct error *error)
{
	revision->precedents.base = &revision->base->keys->manifest;
	revision->precedents.replaced = calloc(revision->n_changes + 1, sizeof(struct handle *));
	revision->fates = calloc(bundle_count(revision->base) + 1, sizeof(*revision->fates));
	if (!revision->precedents.replaced || !revision->fates)
		return error_no_memory(error);
	if (find_largest(revision, error) < 0)
		return -1;

	for (size_t i = 0; i < revision->n_changes; i++)
		if (mark_replaced(revision, i, error) < 0)
			return -1;
	for (size_t i = 0; i < n_remove; i++)
		if (mark_removed(revision, remove[i], error) < 0)
			return -1;
	return mark_tied(revision, error);
}

void revision_deinit(struct revision *revision)
{
	for (size_t i = 0; revision->precedents.replaced && i < revision->n_changes; i++)
		free(revision->precedents.replaced[i]);
	free(revision->precedents.replaced);
	free(revision->precedents.largest);
	free(revision->fates);
	free(revision->entries);
	free(revision->kept.runs);
	*revision = (struct revision){ 0 };
}

static bool places_agree(const struct handle *a, const struct handle *b)
{
	if (!a || !b)
		return a == b;
	return device_id_equal(&a->device, &b->device) && a->mode == b->mode &&
	       a->sharing == b->sharing && a->pinned == b->pinned;
}

static bool layouts_agree(const struct handle *a, const struct handle *b)
{
	return a->layout.dtype == b->layout.dtype && a->layout.rank == b->layout.rank &&
	       memcmp(a->dims, b->dims, 2 * a->layout.rank * sizeof(*a->dims)) == 0;
}

bool revisions_agree(const struct revision *a, const struct revision *b)
{
	for (size_t i = 0; i < a->n_changes; i++) {
		const struct handle *first = a->precedents.replaced[i];
		const struct handle *second = b->precedents.replaced[i];

		if (!places_agree(first, second) ||
		    !(first ? layouts_agree(first, second)
		            : places_agree(a->precedents.largest, b->precedents.largest)))
			return false;
	}
	return a->precedents.are_writable == b->precedents.are_writable;
}

bool revision_removes(const struct revision *revision, const char *key)
{
	size_t number;

	return manifest_find(revision->precedents.base, key, &number) &&
	       revision->fates[number] == FATE_REMOVED;
}

static void keep(struct revision *revision, uint32_t number)
{
	struct kept_entries *kept = &revision->kept;

	if (number == 0 || revision->fates[number - 1] != FATE_KEPT)
		kept->runs[kept->n_runs++] = (struct kept_run){ revision->n_entries, number, 0 };
	kept->runs[kept->n_runs - 1].count++;
}

int revision_list(struct revision *revision, const tcopy_tensor *tensors, struct error *error)
{
	size_t count = bundle_count(revision->base), n_not_kept = 0;

	for (size_t i = 0; i < count; i++)
		n_not_kept += revision->fates[i] != FATE_KEPT;
	revision->entries = calloc(n_not_kept + revision->n_changes + 1, sizeof(tcopy_entry));
	revision->kept.runs = calloc(n_not_kept + 1, sizeof(struct kept_run));
	if (!revision->entries || !revision->kept.runs)
		return error_no_memory(error);

	revision->kept.base = revision->base->handle;
	for (uint32_t i = 0; i < count; i++) {
		uint32_t fate = revision->fates[i];

		if (fate == FATE_KEPT)
			keep(revision, i);
		else if (fate != FATE_REMOVED)
			revision->entries[revision->n_entries++] = (tcopy_entry){
				manifest_key(revision->precedents.base, i), tensors[fate - 1]
			};
	}
	for (size_t i = 0; i < revision->n_changes; i++)
		if (!revision->precedents.replaced[i])
			revision->entries[revision->n_entries++] = (tcopy_entry){ revision->keys[i],
				                                                  tensors[i] };
	return 0;
}
