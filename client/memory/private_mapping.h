/*
 * Copy-on-write mappings of read-only host tensors, for libraries that know no read-only arrays.
 * The tensors of one call share a mapping for each segment, so ties hold and mappings are few.
 */
#pragma once

#include "client/memory/mapping.h"

/*
 * Leaves NULL for each tensor that needs none. After a failure, the others must still be unmapped.
 */
int private_mappings_new(tcopy_client *client, const tcopy_tensor *tensors, size_t n_tensors,
                         tcopy_mapping **mappings, struct error *error);
