/*
 * Quantisers agree on no format, but nearly all store narrow weights, with a scale in the same
 * module. Neither is enough alone: masks are bytes, plain float8 casts exactly, and many layers
 * have a parameter called "scale". A key's module is its text up to the last dot, and its leaf the
 * rest.
 */
#include "client/api/quantised.h"

#include <stdlib.h>
#include <string.h>

/* Only quantisers use these. bitsandbytes may store its packed weights under any dtype. */
static const char *const sure_words[] = { "qweight",     "qzeros",        "weight_packed",
	                                  "quant_state", "weight.absmax", NULL };
/* In a leaf. */
static const char *const scale_words[] = { "scale", "absmax", "SCB", NULL };
static const char *const weight_words[] = { "weight", "kernel", "blocks", "codes",
	                                    "packed", "_data",  "W_q",    NULL };

struct scales {
	const char **keys; /* sorted */
	size_t count;
};

static bool has_word(const char *text, const char *const *words)
{
	while (*words && !strcasestr(text, *words))
		words++;
	return *words != NULL;
}

static const char *leaf_of(const char *key)
{
	const char *dot = strrchr(key, '.');

	return dot ? dot + 1 : key;
}

static bool is_scale(const struct cast *tensor)
{
	return tensor->from == DTYPE_FLOAT8_E8M0FNU || has_word(leaf_of(tensor->key), scale_words);
}

static bool is_narrow_float(enum dtype dtype)
{
	return (dtype_kind(dtype) == DTYPE_KIND_FLOAT && dtype_size(dtype) == 1) ||
	       dtype == DTYPE_FLOAT4_E2M1FN_X2;
}

/* Whether the dtype has hardly any use but for quantised weights. */
static bool is_for_weights(enum dtype dtype)
{
	return is_narrow_float(dtype) || dtype == DTYPE_INT8 ||
	       dtype_kind(dtype) == DTYPE_KIND_OPAQUE;
}

/* Whether it may hold packed weights, as well as masks or indexes. */
static bool is_for_packing(enum dtype dtype)
{
	return (dtype_kind(dtype) == DTYPE_KIND_SIGNED ||
	        dtype_kind(dtype) == DTYPE_KIND_UNSIGNED) &&
	       dtype_size(dtype) <= 4;
}

static int compare_keys(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* The first scale whose key starts with the first @length bytes of @key, or NULL. */
static const char *find_scale(const struct scales *scales, const char *key, size_t length)
{
	size_t low = 0, high = scales->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (strncmp(scales->keys[middle], key, length) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < scales->count && strncmp(scales->keys[low], key, length) == 0
	               ? scales->keys[low]
	               : NULL;
}

static const char *scale_of(const struct cast *tensor, const struct scales *scales)
{
	const char *key = tensor->key, *leaf = leaf_of(key), *scale;

	if (is_scale(tensor) || !(is_for_weights(tensor->from) || is_for_packing(tensor->from)))
		return NULL;

	scale = find_scale(scales, key, strlen(key));
	if (!scale && (is_for_weights(tensor->from) || has_word(leaf, weight_words)))
		scale = find_scale(scales, key, leaf - key);
	return scale;
}

static void find_by_keys(const struct cast *tensors, size_t n_tensors, const struct scales *scales,
                         struct text *evidence)
{
	for (size_t i = 0; i < n_tensors && !*evidence->chars; i++) {
		const char *key = tensors[i].key, *scale = scale_of(&tensors[i], scales);

		if (scale)
			text_append(evidence, "%s is %s, with the scale %s", text_quote(key).chars,
			            dtype_name(tensors[i].from), text_quote(scale).chars);
		else if (has_word(key, sure_words))
			text_append(evidence, "it has the key %s", text_quote(key).chars);
	}
}

/* With no keys to go by, any wider float beside a narrow one may be its scale. */
static void find_by_dtypes(const struct cast *tensors, size_t n_tensors, struct text *evidence)
{
	size_t weight = n_tensors, scale = n_tensors;

	for (size_t i = n_tensors; i-- > 0;) {
		enum dtype dtype = tensors[i].from;

		if (is_narrow_float(dtype) && dtype != DTYPE_FLOAT8_E8M0FNU)
			weight = i;
		else if (dtype_kind(dtype) == DTYPE_KIND_FLOAT)
			scale = i;
	}
	if (weight < n_tensors && scale < n_tensors)
		text_append(evidence, "input %zu is %s, and input %zu may be its scale", weight,
		            dtype_name(tensors[weight].from), scale);
}

int quantised_find(const struct cast *tensors, size_t n_tensors, struct text *evidence,
                   struct error *error)
{
	struct scales scales = { 0 };

	if (n_tensors == 0 || !tensors->key) {
		find_by_dtypes(tensors, n_tensors, evidence);
		return 0;
	}

	scales.keys = calloc(n_tensors, sizeof(*scales.keys));
	if (!scales.keys)
		return error_no_memory(error);
	for (size_t i = 0; i < n_tensors; i++)
		if (is_scale(&tensors[i]))
			scales.keys[scales.count++] = tensors[i].key;
	qsort(scales.keys, scales.count, sizeof(*scales.keys), compare_keys);

	find_by_keys(tensors, n_tensors, &scales, evidence);
	free(scales.keys);
	return 0;
}
