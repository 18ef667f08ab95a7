/*
 * An update opens the name, puts its changes, and publishes them in that version's place, along
 * with the entries that it keeps. If another publisher has come first, it starts again from theirs.
 * So nobody waits for a lock, and some update always succeeds. The changes are put a second time
 * only if the tensors that they take after have another form or place by then.
 */
#pragma once

#include "client/api/revision.h"

/* Set the first part, which is checked and which it borrows, and zero the rest. */
struct update {
	tcopy_client *client;
	const char *name;
	const char **keys;
	tcopy_operand *inputs; /* needed only by update_finish() */
	size_t n_changes;
	tcopy_update_options options;
	tcopy_put_options put;

	tcopy_bundle *base;
	struct revision revision;
	tcopy_tensor *tensors; /* for each change, once they are put */
};

/* Opens the base, and refuses what it can before anything is copied. */
int update_begin(struct update *update, struct error *error);
/* @version may be NULL. */
int update_finish(struct update *update, uint64_t *version, struct error *error);
void update_deinit(struct update *update);
