/* What becomes of each entry of one version in an update. It asks nothing of the daemon. */
#pragma once

#include "client/api/publish.h"
#include "client/api/put.h"
#include "client/objects/bundle.h"

/* Set the first part, which it borrows, and zero the rest. */
struct revision {
	const tcopy_bundle *base;
	const char *const *keys; /* of the changes */
	size_t n_changes;

	struct put_precedents precedents;
	uint32_t *fates; /* for each of the base's entries */

	/* Made by revision_list(). */
	tcopy_entry *entries;
	size_t n_entries;
	struct kept_entries kept;
};

/* It needs revision_deinit() even if this fails. */
int revision_init(struct revision *revision, const char *const *remove, size_t n_remove,
                  struct error *error);
void revision_deinit(struct revision *revision);

/* Whether tensors that were put for one are right for the other, which has the same changes. */
bool revisions_agree(const struct revision *a, const struct revision *b);
bool revision_removes(const struct revision *revision, const char *key);

/* Lists the new version's entries, given a tensor for each change. */
int revision_list(struct revision *revision, const tcopy_tensor *tensors, struct error *error);
