#include "client/files/ties.h"

#include <stdlib.h>
#include <string.h>

#include "proto/wire.h"

#define CHUNK_BYTES (256 * KIB)
#define NO_TENSOR UINT32_MAX

/* The tensors that one metadatum's key and value name. */
struct tie {
	uint32_t alias, target;
};

/*
 * Metadata such as "target": "label" is a note, so only a key like a parameter's adds a tensor. A
 * tensor that the file has is tied under any key, but "format": nearly every file has that one.
 */
static bool can_tie(const char *key, bool is_stored)
{
	if (is_stored)
		return strcmp(key, "format") != 0;
	return strchr(key, '.') && strlen(key) <= WIRE_MAX_TEXT_BYTES;
}

static int look_up(struct contents *contents, struct tie *ties, struct error *error)
{
	struct keys keys;

	if (contents_index_tensors(contents, &keys, error) < 0)
		return -1;

	for (size_t i = 0; i < contents->n_metadata; i++) {
		const tcopy_metadatum *metadatum = &contents->metadata[i];
		const struct stored_tensor *alias = keys_find(&keys, metadatum->key);
		const struct stored_tensor *target = keys_find(&keys, metadatum->value);

		ties[i].alias = alias ? (uint32_t)(alias - contents->tensors) : NO_TENSOR;
		ties[i].target = target && can_tie(metadatum->key, alias != NULL)
		                         ? (uint32_t)(target - contents->tensors)
		                         : NO_TENSOR;
	}
	keys_deinit(&keys);
	return 0;
}

static bool are_alike(const struct stored_tensor *a, const struct stored_tensor *b)
{
	return a->layout.dtype == b->layout.dtype && a->layout.rank == b->layout.rank &&
	       memcmp(a->dims, b->dims, 2 * a->layout.rank * sizeof(*a->dims)) == 0;
}

/* Gives 1 if the two have the same bytes, and 0 if not. */
static int compare(const struct checkpoint *checkpoint, const struct stored_tensor *a,
                   const struct stored_tensor *b, struct meter *meter, struct error *error)
{
	char *chunks = malloc(2 * CHUNK_BYTES);
	int r = 1;

	if (!chunks)
		return error_no_memory(error);

	for (int64_t offset = 0; r == 1 && offset < a->n_bytes; offset += CHUNK_BYTES) {
		int64_t n_bytes = MIN(CHUNK_BYTES, a->n_bytes - offset);

		if (meter_add(meter, 0, error) < 0 ||
		    checkpoint_read(checkpoint, a, offset, chunks, n_bytes, error) < 0 ||
		    checkpoint_read(checkpoint, b, offset, chunks + CHUNK_BYTES, n_bytes, error) <
		            0)
			r = -1;
		else
			r = memcmp(chunks, chunks + CHUNK_BYTES, n_bytes) == 0;
	}
	free(chunks);
	return r;
}

/* Follows a chain of twins to its end, and halves it on the way. */
static uint32_t find_original(struct stored_tensor *tensors, uint32_t index)
{
	while (tensors[index].twin != index)
		index = tensors[index].twin = tensors[tensors[index].twin].twin;
	return index;
}

static void shorten_chains(struct contents *contents)
{
	for (uint32_t i = 0; i < contents->n_tensors; i++)
		contents->tensors[i].twin = find_original(contents->tensors, i);
}

static int apply(struct checkpoint *checkpoint, const char *key, struct tie tie,
                 struct meter *meter, struct error *error)
{
	struct contents *contents = &checkpoint->contents;
	struct stored_tensor *target = &contents->tensors[tie.target];
	struct layout layout;
	int r = 0;

	if (tie.alias == NO_TENSOR) {
		tie.alias = (uint32_t)contents->n_tensors;
		layout_unpack(&target->layout, target->dims, &layout);
		r = contents_add_tensor(contents, key, &layout, 0, error) < 0 ? -1 : 1;
	} else if (!are_alike(&contents->tensors[tie.alias], target)) {
		return 0;
	} else if (checkpoint_is_pipe(checkpoint)) {
		contents->tensors[tie.alias].may_be_tied = target->may_be_tied = true;
	} else {
		r = compare(checkpoint, &contents->tensors[tie.alias], target, meter, error);
	}
	if (r > 0)
		contents->tensors[tie.alias].twin = find_original(contents->tensors, tie.target);
	return MIN(r, 0);
}

int ties_find(struct checkpoint *checkpoint, struct meter *meter, struct error *error)
{
	struct contents *contents = &checkpoint->contents;
	struct tie *ties = calloc(MAX(contents->n_metadata, 1), sizeof(*ties));
	int r = ties ? look_up(contents, ties, error) : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < contents->n_metadata; i++)
		if (ties[i].target != NO_TENSOR)
			r = apply(checkpoint, contents->metadata[i].key, ties[i], meter, error);
	free(ties);
	shorten_chains(contents);
	return r;
}

/* Keeping one key from a cast keeps both, so the one that was read as it is stored stays. */
static void join(struct stored_tensor *tensors, struct tie tie)
{
	struct stored_tensor *alias = &tensors[find_original(tensors, tie.alias)];
	struct stored_tensor *target = &tensors[find_original(tensors, tie.target)];

	if (target->cast_to == alias->cast_to || target->cast_to == target->layout.dtype)
		alias->twin = target->twin;
	else if (alias->cast_to == alias->layout.dtype)
		target->twin = alias->twin;
}

static bool arrived_equal(const struct stored_tensor *tensors, struct tie tie,
                          const struct fingerprints *fingerprints)
{
	return tensors[tie.alias].may_be_tied && tensors[tie.target].may_be_tied &&
	       are_alike(&tensors[tie.alias], &tensors[tie.target]) &&
	       fingerprints_match(fingerprints, tie.alias, tie.target);
}

int ties_settle(struct contents *contents, const struct fingerprints *fingerprints,
                struct error *error)
{
	struct tie *ties = calloc(MAX(contents->n_metadata, 1), sizeof(*ties));
	int r = ties ? look_up(contents, ties, error) : error_no_memory(error);

	for (size_t i = 0; r == 0 && i < contents->n_metadata; i++)
		if (ties[i].alias != NO_TENSOR && ties[i].target != NO_TENSOR &&
		    arrived_equal(contents->tensors, ties[i], fingerprints))
			join(contents->tensors, ties[i]);
	free(ties);
	shorten_chains(contents);
	return r;
}
