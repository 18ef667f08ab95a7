/*
 * What lets a name survive the daemon: its record in the catalogue, and its segments in the keeper.
 * A segment is known to be there before its record is written, and leaves after that is erased.
 * Without a keeper, records are NULL and nothing here does anything.
 */
#pragma once

#include "daemon/persist/catalogue.h"
#include "daemon/persist/keeper.h"
#include "daemon/persist/version_file.h"
#include "daemon/store/names.h"

struct recovery {
	struct keeper keeper;
	struct catalogue catalogue;
	struct version_file version_file; /* with or without a keeper */
	bool is_on;
};

struct record {
	struct extent extent;
	Tcopy__Catalogue__Name__Fate fate;
	struct segment **segments; /* each with a reference to its slot */
	size_t n_segments;
};

/* Sends the segments to the keeper. The bundle must outlive the record. */
int record_new(struct recovery *recovery, const struct bundle *bundle, bool is_ephemeral,
               struct record **recordp, struct error *error);
/* Leaves the catalogue as it is. */
void record_free(struct recovery *recovery, struct record *record);
/* The same as the daemon leaves: the memory stays the name's, so none of it is given out again. */
void record_bequeath(struct recovery *recovery, struct record *record);

/* Takes the place of the name's record, once the keeper is settled. Commit the publication next. */
int record_write(struct recovery *recovery, struct record *record,
                 const struct publication *publication, struct error *error);
/* Remove the name next. */
void record_erase(struct recovery *recovery, struct name *name);
