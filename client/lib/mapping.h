/*
 * The process's mappings, by address, so that an array in one is known for the tensor that it
 * is.
 */
#pragma once

#include "client/lib/batch.h"

struct tcopy_mapping {
	tcopy_client *client;
	struct handle *handle;
	struct import *import; /* NULL if the tensor has no elements */
	atomic_uint n_refs;

	uintptr_t begin, end;       /* of the storage */
	tcopy_mapping *prev, *next; /* with the same bounds; unset if it is not in the tree */

	uint64_t parked_at; /* by the count of all parkings */
	tcopy_mapping *next_parked;
};

int mapping_new(tcopy_client *client, tcopy_tensor tensor, tcopy_mapping **mappingp,
                struct error *error);
/* For one from malloc(). It takes a reference to @handle, and a use of @import. */
void mapping_init(tcopy_mapping *mapping, tcopy_client *client, struct handle *handle,
                  struct import *import);
/* Its user has let go: from now on no array is recognised by it. */
void mapping_hide(tcopy_mapping *mapping);
/* It must be hidden before the last reference goes. */
void mapping_unref(tcopy_mapping *mapping);

/*
 * If the @array lies in a mapping of a tensor of @client's daemon, has its values and a layout that
 * a tensor can have, gives @client a handle on those elements.
 */
bool mappings_recognise(tcopy_client *client, const struct end *array, tcopy_tensor *tensor);

struct place mappings_locate(uintptr_t address);

/* The lock of all mappings, parked ones too. It comes before any client's. */
void mappings_lock(void);
void mappings_unlock(void);
