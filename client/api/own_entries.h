/*
 * A name's memory must be its publisher's, or another user would decide who reads and changes it.
 */
#pragma once

#include "client/link/client.h"

/* Set the client, and zero the rest. */
struct own_entries {
	tcopy_client *client;
	tcopy_entry *entries; /* NULL if all that were given are the user's own */
	tcopy_tensor *copies;
	size_t n_copies;
};

/* Copies the tensors that other users own. It needs own_entries_deinit() even if this fails. */
int own_entries_init(struct own_entries *own, const tcopy_entry *entries, size_t n_entries,
                     struct error *error);
void own_entries_deinit(struct own_entries *own);
