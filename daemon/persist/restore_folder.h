/*
 * Makes the state folder's persistent names the store's, after the catalogue's. The folder changes
 * first, so where the two differ after a crash, it is the one that is ahead.
 */
#pragma once

#include "daemon/store/store.h"

int restore_folder(struct store *store, struct error *error);
