#include "client/api/casts.h"

#include <fnmatch.h>
#include <string.h>

#include "client/api/api.h"
#include "client/api/quantised.h"
#include "src/base/spelling.h"

/* Of the floats, float8_e8m0fnu has neither a sign nor digits. Nothing converts to the opaque. */
static bool loses_weights(enum dtype dtype)
{
	enum dtype_kind kind = dtype_kind(dtype);

	return kind == DTYPE_KIND_BOOL || kind == DTYPE_KIND_UNSIGNED ||
	       kind == DTYPE_KIND_SIGNED || dtype == DTYPE_FLOAT8_E8M0FNU;
}

int casts_check_options(const struct cast_options *options, struct error *error)
{
	const char *const *keep = options->keep;
	enum dtype dtype;

	if (options->n_keep > 0 && api_require(keep, error) < 0)
		return -1;
	for (size_t i = 0; i < options->n_keep; i++)
		if (api_require(keep[i], error) < 0)
			return -1;
	if (!options->dtype)
		return 0;

	if (dtype_from_number(options->dtype, &dtype, error) < 0)
		return -1;
	if (options->floating_only && loses_weights(dtype))
		return error_set(
			error, ERROR_INVALID_ARGUMENT,
			"the dtype is for the floating tensors, and %s would destroy their "
			"values: a cast is not quantisation. Give a dtype such as bfloat16, "
			"or quantise the model first and give none",
			dtype_name(dtype));
	return 0;
}

bool casts_need_plain_weights(const struct cast_options *options)
{
	return options->dtype && options->floating_only && !options->keep;
}

int casts_refuse_quantised(const struct cast_options *options, const char *evidence,
                           struct error *error)
{
	return error_set(
		error, ERROR_INVALID_ARGUMENT,
		"the model is quantised (%s), and a cast to %s would not apply its scales, "
		"and may round them: give no dtype, or list the keys to leave alone in keep",
		evidence, dtype_name((enum dtype)options->dtype));
}

/* A key matches itself too, though it may have brackets. */
static bool matches(const char *pattern, const char *key)
{
	return strcmp(pattern, key) == 0 || fnmatch(pattern, key, FNM_NOESCAPE) == 0;
}

static int refuse_pattern(const char *pattern, const struct cast *casts, size_t n_casts,
                          struct error *error)
{
	struct spelling spelling = spelling_begin(pattern);
	struct text hint = { "" };

	if (strchr(pattern, ','))
		text_append(&hint, "; give each pattern by itself, with no commas");
	for (size_t i = 0; i < n_casts && *pattern && !*hint.chars; i++) {
		struct text wider = { "" };

		if (!strstr(casts[i].key, pattern))
			continue;
		text_append(&wider, "*%s*", pattern);
		text_append(&hint, "; a pattern covers a whole key, as %s does",
		            text_quote(wider.chars).chars);
	}
	for (size_t i = 0; i < n_casts && spelling_consider(&spelling, casts[i].key); i++)
		continue;
	return error_set(error, ERROR_INVALID_ARGUMENT, "the keep pattern %s matches no key%s",
	                 text_quote(pattern).chars,
	                 *hint.chars ? hint.chars : spelling_hint(&spelling).chars);
}

static bool matches_in(const char *pattern, const struct manifest *manifest)
{
	for (size_t i = 0; manifest && i < manifest->header.n_entries; i++)
		if (matches(pattern, manifest_key(manifest, i)))
			return true;
	return false;
}

static int keep_matches(const char *pattern, const struct manifest *base, struct cast *casts,
                        size_t n_casts, struct error *error)
{
	bool has_matched = false;

	if (n_casts > 0 && !casts->key)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "keep has patterns, but the inputs have no keys to match");

	for (size_t i = 0; i < n_casts; i++) {
		if (matches(pattern, casts[i].key)) {
			casts[casts[i].twin].to = casts[i].from;
			has_matched = true;
		}
	}
	return has_matched || matches_in(pattern, base)
	               ? 0
	               : refuse_pattern(pattern, casts, n_casts, error);
}

/* A narrower float comes with a scale, which a cast would not apply. */
static bool is_wide_float(enum dtype dtype)
{
	return dtype != DTYPE_NONE && dtype_kind(dtype) == DTYPE_KIND_FLOAT &&
	       dtype_size(dtype) > 1;
}

static enum dtype choose(const struct cast_options *options, const struct cast *cast)
{
	if (!options->dtype)
		return is_wide_float(cast->from) && is_wide_float(cast->replaced) ? cast->replaced
		                                                                  : cast->from;
	if (options->floating_only && dtype_kind(cast->from) != DTYPE_KIND_FLOAT)
		return cast->from;
	return (enum dtype)options->dtype;
}

int casts_decide(const struct cast_options *options, struct cast *casts, size_t n_casts,
                 struct error *error)
{
	struct text evidence = { "" };

	if (casts_need_plain_weights(options) &&
	    quantised_find(casts, n_casts, &evidence, error) < 0)
		return -1;
	if (*evidence.chars)
		return casts_refuse_quantised(options, evidence.chars, error);

	for (size_t i = 0; i < n_casts; i++)
		casts[i].to = choose(options, &casts[i]);
	for (size_t i = 0; (options->dtype || options->base) && i < options->n_keep; i++)
		if (keep_matches(options->keep[i], options->base, casts, n_casts, error) < 0)
			return -1;
	for (size_t i = 0; i < n_casts; i++)
		casts[i].to = casts[casts[i].twin].to;
	return 0;
}
