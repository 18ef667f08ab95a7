/* An opened bundle: a handle on it, one on each of its tensors, and a copy of its text. */
#pragma once

#include "client/lib/handle.h"

struct tcopy_bundle {
	tcopy_client *client;
	uint64_t handle;
	char *name; /* NULL if it has none */
	uint64_t version, edition;

	tcopy_entry *entries;
	size_t n_entries, total_entries;
	struct table keys;

	char *text; /* of the metadata */
	size_t text_bytes, total_text_bytes;
	tcopy_metadatum *metadata;
	size_t n_metadata;
};

/*
 * Sends a request that is answered by a bundle's first part, and fetches the others. It takes
 * @handle, even if it fails: the table's handle on that bundle, or 0 if the reply brings a new one.
 */
int bundle_fetch(tcopy_client *client, uint64_t handle, Tcopy__Request *request,
                 tcopy_bundle **bundlep, struct error *error);

/* Fails as publishing @name would at this moment, for its owner or its version. */
int publish_try(tcopy_client *client, const char *name, const uint64_t *if_version,
                struct error *error);
/* As tcopy_publish(), with checked arguments. The name remembers @source: a JSON object, or "". */
int publish_with_source(tcopy_client *client, const char *name, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_publish_options *options, const char *source,
                        uint64_t *version, struct error *error);

/* Leaves in the @exchange what the daemon knows of a name. @row is NULL if that is absent. */
int name_look_up(tcopy_client *client, const char *name, struct exchange *exchange,
                 const Tcopy__Names__Name **row, struct error *error);
