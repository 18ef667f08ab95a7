/* Publishing, for a load. */
#pragma once

#include "client/link/client.h"

/* Fails as publishing @name would at this moment, for its owner or its version. */
int publish_try(tcopy_client *client, const char *name, const uint64_t *if_version,
                struct error *error);
/* As tcopy_publish(), with checked arguments. The name remembers @source: a JSON object, or "". */
int publish_with_source(tcopy_client *client, const char *name, const tcopy_entry *entries,
                        size_t n_entries, const tcopy_publish_options *options, const char *source,
                        uint64_t *version, struct error *error);
