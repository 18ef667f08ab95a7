/* The metadata by which a saved file loads with its ties, as ties.h reads it. */
#pragma once

#include "client/files/contents.h"

/* Adds the metadata that ties those of @entries which are the very same elements. */
int tie_notes_add(tcopy_client *client, const tcopy_entry *entries, struct contents *contents,
                  struct error *error);
