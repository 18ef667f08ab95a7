/* Publishing, for a load, an update and a transfer. */
#pragma once

#include "client/link/client.h"

/* Fails as publishing @name would at this moment, for its owner or its version. */
int publish_try(tcopy_client *client, const char *name, const tcopy_publish_options *options,
                struct error *error);
/* As tcopy_publish(), with checked arguments. The name remembers @source: a JSON object, or "". */
int publish_with_source(tcopy_client *client, const char *name, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_publish_options *options, const char *source,
                        uint64_t *version, struct error *error);

/* The same for the handle of a bundle that has been collected, with its metadata. */
int publish_bundle(tcopy_client *client, const char *name, uint64_t bundle,
                   const tcopy_publish_options *options, const char *source, uint64_t *version,
                   struct error *error);

/* Entries that an update keeps of its base. They come after so many of its own. */
struct kept_run {
	size_t n_before;
	uint32_t first, count;
};

struct kept_entries {
	uint64_t base; /* the handle of the opened version */
	struct kept_run *runs;
	size_t n_runs;
};

/* Publishes in the base's place. It is an ERROR_CONFLICT if the name has moved on. */
int publish_update(tcopy_client *client, const char *name, const tcopy_entry *entries,
                   size_t n_entries, const struct kept_entries *kept,
                   const tcopy_publish_options *options, uint64_t *version, struct error *error);
