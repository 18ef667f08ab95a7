#include "client/files/tie_notes.h"

#include <stdlib.h>

#include "client/copy/pair.h"

struct saved {
	struct end end;
	const char *key;
	size_t index;
};

static int compare_saved(const void *left, const void *right)
{
	const struct saved *a = left, *b = right;
	int order = end_compare(&a->end, &b->end);

	return order ? order : a->index < b->index ? -1 : 1;
}

/* transformers refuses a file that has metadata, but no format among it. */
static int note(struct contents *contents, const char *alias, const char *target,
                struct error *error)
{
	if (strcmp(alias, "format") == 0 || contents_has_metadatum(contents, alias))
		return 0;
	if (contents->n_metadata == 0 &&
	    contents_add_metadatum(contents, "format", "pt", error) < 0)
		return -1;
	return contents_add_metadatum(contents, alias, target, error);
}

int tie_notes_add(tcopy_client *client, const tcopy_entry *entries, struct contents *contents,
                  struct error *error)
{
	struct saved *saved = calloc(contents->n_tensors + 1, sizeof(*saved));
	size_t count = 0;
	int r = saved ? 0 : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < contents->n_tensors; i++) {
		if (contents->tensors[i].n_bytes == 0)
			continue;
		saved[count] = (struct saved){ .key = entries[i].key, .index = i };
		r = handle_get(client, entries[i].tensor, &saved[count++].end.handle, error);
	}
	if (r == 0)
		qsort(saved, count, sizeof(*saved), compare_saved);
	for (size_t i = 1, first = 0; r == 0 && i < count; i++) {
		if (end_compare(&saved[i].end, &saved[first].end) != 0)
			first = i;
		else
			r = note(contents, saved[i].key, saved[first].key, error);
	}

	for (size_t i = 0; i < count; i++)
		end_deinit(&saved[i].end, client);
	free(saved);
	return r;
}
