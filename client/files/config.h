/* What a Hugging Face folder's config.json says about its weights. */
#pragma once

#include "src/base/error.h"
#include "src/base/text.h"

/* Zeroed, it is that of a folder with no such file. */
struct config {
	char *weights; /* the file that it names for them, or NULL */
	bool is_for_diffusers;
	struct text quantisation; /* what says that they are quantised; empty if nothing does */
	struct error problem;     /* why it could not be read; ERROR_NONE if it could */
};

/*
 * Weights load without their configuration, so one that cannot be read is only a `problem`, unless
 * it seems to name their file. Deinitialise it whatever the result.
 */
int config_read(struct config *config, const char *folder, struct error *error);
void config_deinit(struct config *config);
