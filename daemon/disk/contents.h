/* A stored bundle as a message, for a name's file and for the catalogue. */
#pragma once

#include "daemon/disk/stored.h"
#include "proto/state.pb-c.h"

/* It borrows from the stored bundle, and must not be moved. */
struct contents_message {
	Tcopy__State__Contents contents;
	Tcopy__State__Contents__File *file_pointers[STORED_MAX_FILES], files[STORED_MAX_FILES];
	Tcopy__State__Home *home_pointers[MAX_HOMES], homes[MAX_HOMES];
};

void contents_message_init(struct contents_message *message, const struct stored *stored);
/* Checks it, and counts its files. It reads none of them. */
int contents_to_stored(const Tcopy__State__Contents *message, struct folder *folder,
                       struct name_key key, struct stored **storedp, struct error *error);

/* It borrows from @home. */
Tcopy__State__Home contents_from_home(const struct home *home);
int contents_to_home(const Tcopy__State__Home *message, struct home *home, struct error *error);
