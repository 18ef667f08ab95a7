/*
 * The store's journal. A name survives the daemon by its record in the catalogue, and its segments
 * and manifest in the keeper. Those are known to be there before the record is written, and leave
 * after it is erased. Without a keeper, records are NULL and only the highest version is kept.
 */
#pragma once

#include "daemon/disk/ceiling.h"
#include "daemon/persist/catalogue.h"
#include "daemon/persist/keeper.h"
#include "daemon/persist/version_file.h"
#include "daemon/store/store.h"

struct recovery {
	struct journal journal;
	struct keeper keeper;
	struct catalogue catalogue;
	struct version_file version_file;
	struct ceiling ceiling;
	bool is_on;
	struct table kept;
	struct waiter migration; /* of records of format 1, once the keeper has their manifests */
	struct names *names;
};

/* A descriptor at the keeper, for as long as some record needs it. */
struct kept {
	struct table_link link;
	const void *owner; /* a segment, the bundle of a manifest, or a channel's descriptor */
	struct slot *slot;
	size_t n_refs;
};

struct record {
	struct extent extent;
	Tcopy__Catalogue__Name__Fate fate;
	struct bundle *bundle; /* NULL for a name that is only on disk */
	bool is_outdated;      /* it is in the catalogue in format 1, and is to be rewritten */
	size_t n_kept;
	struct kept *kept[]; /* the segments that have memory, and then a large manifest */
};

/* The keeper, the catalogue and the file are the caller's to start. */
void recovery_init(struct recovery *recovery, struct names *names);

/* For a slot that the last daemon left. The caller has one reference. */
int kept_new(struct recovery *recovery, const void *owner, struct slot *slot, struct kept **keptp,
             struct error *error);
/* The same for @fd, which is sent to the keeper unless @owner has a slot. */
int kept_get(struct recovery *recovery, const void *owner, int fd, struct kept **keptp,
             struct error *error);
struct kept *kept_find(const struct recovery *recovery, const void *owner);
void kept_unref(struct recovery *recovery, struct kept *kept);

enum record_kind {
	RECORD_LASTING,
	RECORD_EPHEMERAL,
	RECORD_FORMAT_1, /* the keeper gets its manifest only when it migrates */
};

/* Sends the keeper what it lacks. The bundle, which may be NULL, must outlive the record. */
int record_new(struct recovery *recovery, struct bundle *bundle, enum record_kind kind,
               struct record **recordp, struct error *error);
/* As the daemon leaves: the memory stays the name's, so none of it is given out or discarded. */
void record_leave_for_successor(struct recovery *recovery, struct record *record);
/* Rewrites the outdated records, now or later. One that cannot be stays as it is. */
void records_migrate(struct recovery *recovery);
