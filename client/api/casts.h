/*
 * Which of a model's tensors a dtype option changes, for a load and for a put alike. A cast must
 * leave the model meaning what it did, so it neither makes a quantised model nor takes one.
 */
#pragma once

#include <tcopy.h>

#include "client/api/tensor_cast.h"
#include "src/base/error.h"
#include "src/manifest/manifest.h"

struct cast_options {
	tcopy_dtype dtype; /* with TCOPY_SAME_DTYPE, only replacements are cast */
	bool floating_only;
	const char *const *keep; /* if not NULL, the caller answers for a quantised model */
	size_t n_keep;
	const struct manifest *base; /* of an update, whose keys a pattern may match too; or NULL */
};

/* Refuses what is wrong whatever the tensors are. */
int casts_check_options(const struct cast_options *options, struct error *error);

/* Whether the options forbid a quantised model. */
bool casts_need_plain_weights(const struct cast_options *options);
/* The refusal of one, with the @evidence that it is quantised. Always fails. */
int casts_refuse_quantised(const struct cast_options *options, const char *evidence,
                           struct error *error);

/* Sets each `to`, for checked options. Tied tensors get the same: keeping one keeps them all. */
int casts_decide(const struct cast_options *options, struct cast *casts, size_t n_casts,
                 struct error *error);
