#include "client/api/merged_metadata.h"

#include <jansson.h>
#include <stdlib.h>

#include "client/api/api.h"
#include "client/objects/bundle.h"

/* A PyTorch state dict's _metadata: a JSON object, with a member for each module. */
#define STATE_DICT_KEY "tcopy.state_dict_metadata"

static int compare_keys(const void *left, const void *right)
{
	const tcopy_metadatum *a = *(const tcopy_metadatum *const *)left;
	const tcopy_metadatum *b = *(const tcopy_metadatum *const *)right;

	return strcmp(a->key, b->key);
}

static int merge_modules(const char *old_text, const char *new_text, char **textp,
                         struct error *error)
{
	json_error_t old_fault, new_fault;
	json_t *modules = json_loads(old_text, JSON_ALLOW_NUL, &old_fault);
	json_t *changed = json_loads(new_text, JSON_ALLOW_NUL, &new_fault);
	int r = 0;

	/* Jansson has no words for a lack of memory. */
	if ((!modules && !*old_fault.text) || (!changed && !*new_fault.text))
		r = error_no_memory(error);
	else if (!json_is_object(modules) || !json_is_object(changed))
		r = error_set(error, ERROR_INVALID_ARGUMENT,
		              "cannot merge the metadata '" STATE_DICT_KEY
		              "': the %s value is not a JSON object",
		              json_is_object(modules) ? "new" : "name's");
	if (r == 0 && (json_object_update(modules, changed) < 0 ||
	               !(*textp = json_dumps(modules, JSON_COMPACT))))
		r = error_no_memory(error);
	json_decref(changed);
	json_decref(modules);
	return r;
}

static int replace(struct merged_metadata *merged, tcopy_metadatum *item, const char *value,
                   struct error *error)
{
	if (strcmp(item->key, STATE_DICT_KEY) == 0 && strcmp(item->value, value) != 0) {
		if (merge_modules(item->value, value, &merged->state_dict, error) < 0)
			return -1;
		value = merged->state_dict;
	}
	item->value = value;
	return 0;
}

/* @sorted points at the base's items. One that is replaced gets the given key, as a mark. */
static int add(struct merged_metadata *merged, const tcopy_bundle *base, tcopy_metadatum **sorted,
               const tcopy_metadatum *given, struct error *error)
{
	const char *key = given->key, *value = given->value;
	tcopy_metadatum **found;

	if (api_require(key, error) < 0 || api_require(value, error) < 0)
		return -1;

	found = (tcopy_metadatum **)bsearch((const void *)&given, (const void *)sorted,
	                                    base->n_metadata, sizeof(tcopy_metadatum *),
	                                    compare_keys);
	if (!found || (*found)->key != base->metadata[*found - merged->items].key) {
		merged->items[merged->count++] = *given;
		return 0;
	}
	(*found)->key = key;
	return replace(merged, *found, value, error);
}

int merged_metadata_init(struct merged_metadata *merged, const tcopy_bundle *base,
                         const tcopy_metadatum *given, size_t n_given, struct error *error)
{
	tcopy_metadatum **sorted = calloc(base->n_metadata + 1, sizeof(tcopy_metadatum *));
	int r = 0;

	merged->items = calloc(base->n_metadata + n_given + 1, sizeof(*merged->items));
	if (!sorted || !merged->items) {
		free(sorted);
		return error_no_memory(error);
	}

	for (; merged->count < base->n_metadata; merged->count++) {
		merged->items[merged->count] = base->metadata[merged->count];
		sorted[merged->count] = &merged->items[merged->count];
	}
	qsort(sorted, base->n_metadata, sizeof(tcopy_metadatum *), compare_keys);
	for (size_t i = 0; r == 0 && i < n_given; i++)
		if (add(merged, base, sorted, &given[i], error) < 0)
			r = error_prefix(error, "metadatum %zu", i);
	free(sorted);
	return r;
}

void merged_metadata_deinit(struct merged_metadata *merged)
{
	free(merged->items);
	free(merged->state_dict);
}
