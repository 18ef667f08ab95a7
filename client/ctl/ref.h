/* A REF, which is NAME:KEY or NAME, and how the bundle and tensor behind one are described. */
#pragma once

#include <tcopy.h>

#include "client/ctl/output.h"

struct ref {
	tcopy_bundle *bundle;
	tcopy_entry entry;
};

/* The key in @text, or NULL. A name has no colon, so the key starts after the first. */
const char *ref_key(const char *text);

/* tcopy_open(), with a progress bar if the name must be brought back. */
tcopy_status name_open(tcopy_client *client, const char *name, bool writable,
                       tcopy_bundle **bundle);

/* Leaves the cause of a failure in tcopy_last_error(). Close @ref whatever the result. */
tcopy_status ref_open(tcopy_client *client, const char *text, bool writable, struct ref *ref);
void ref_close(struct ref *ref);

/* A new JSON object with the name, the version, the number of tensors and the metadata. */
json_t *bundle_describe(const tcopy_bundle *bundle);

/* Fills @info, and gives a new JSON object with what `ls NAME` says of the entry. */
tcopy_status entry_describe(tcopy_client *client, const tcopy_entry *entry, tcopy_tensor_info *info,
                            json_t **description);

/* tcopy_bundle_entries(), with a status. */
tcopy_status entries_get(const tcopy_bundle *bundle, const tcopy_entry **entries,
                         size_t *n_entries);
