/*
 * The process's mappings, by address, so that an array in one is known for the tensor that it
 * is.
 */
#pragma once

#include "client/memory/import.h"

/* Where an array lies in this process's mappings. All zero if it is in none. */
struct array_place {
	uint64_t storage;
	uintptr_t base;  /* of the storage, in that mapping */
	bool is_private; /* a page there is the storage's own only until it is written */
	bool is_read_only;
};

struct tcopy_mapping {
	tcopy_client *client;
	struct handle *handle;
	struct import *import; /* NULL if the tensor has no elements */
	atomic_uint n_refs;

	uintptr_t begin, end;       /* of the storage */
	tcopy_mapping *prev, *next; /* with the same bounds; unset if it is not in the tree */

	/* Instead of those: a channel's memory, which is in no tree and is never a tensor's. */
	void (*release)(tcopy_mapping *mapping);
	void *data;
	struct device *gpu; /* for which it is parked */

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

/* The address of the tensor's first element, or NULL if it has none. */
void *mapping_data(const tcopy_mapping *mapping);

/* A new reference to a mapping that @address is in, or NULL. */
tcopy_mapping *mappings_ref_at(uintptr_t address);
struct array_place mappings_locate(uintptr_t address);

/* The lock of all mappings, parked ones too. It comes before any client's. */
void mappings_lock(void);
void mappings_unlock(void);
