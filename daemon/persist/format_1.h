/* Reads a record of the catalogue's format 1, which lists its tensors, into a draft. */
#pragma once

#include "daemon/persist/salvage.h"

/* Zero it for each record. */
struct format_1 {
	struct segment *segment; /* that the next entries lie in */
	bool awaits_entry;
};

bool format_1_has(const Tcopy__Catalogue__Item *item);
int format_1_read(struct format_1 *state, struct salvage *salvage,
                  const Tcopy__Catalogue__Item *item, struct bundle *draft, struct error *error);
/* After the last item. It seals the draft. */
int format_1_finish(const struct format_1 *state, struct bundle *draft, struct error *error);
