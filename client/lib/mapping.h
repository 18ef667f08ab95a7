/*
 * The process's mappings, by address, so that an array in one is known for the tensor that it
 * is.
 */
#pragma once

#include "client/lib/batch.h"

/*
 * If the @array lies in a mapping of a tensor of @client's daemon, and a tensor can have its
 * layout, gives @client a handle on those elements.
 */
bool mappings_recognise(tcopy_client *client, const struct end *array, tcopy_tensor *tensor);

/* PyTorch forgets that a tensor is read-only, and a write to its mapping would fault. */
bool mappings_forbid_writing(uintptr_t address);

/* For fork. */
void mappings_lock(void);
void mappings_unlock(void);
