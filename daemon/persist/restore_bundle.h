/* Makes a bundle again from its record's manifest, which is checked whole first. */
#pragma once

#include "daemon/persist/salvage.h"
#include "src/base/thread_pool.h"

/* A Kept item of the record. */
struct kept_segment {
	uint64_t id;
	uint32_t slot;
	bool has_unlocked_mappings;
	bool is_away; /* from this home: */
	struct home home;
};

/* Set the first two, and zero the rest. */
struct bundle_restorer {
	struct salvage *salvage;
	struct thread_pool *pool;

	struct table by_slot; /* the large bundles so far, which several names may share */
};

/* @bundlep has an empty draft, which it fills or replaces. */
int restore_bundle(struct bundle_restorer *restorer, const Tcopy__Catalogue__Manifest *message,
                   const struct kept_segment *kept, size_t n_kept, struct bundle **bundlep,
                   struct error *error);
void bundle_restorer_deinit(struct bundle_restorer *restorer);
