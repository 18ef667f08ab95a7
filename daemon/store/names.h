/*
 * The names that all users share. Each points at a bundle in memory, or on disk, or both. A zeroed
 * set is empty.
 */
#pragma once

#include "daemon/disk/stored.h"
#include "daemon/store/bundle.h"
#include "daemon/store/version.h"

struct name {
	struct table_link link;
	uint64_t id; /* rises in the table's order */
	uid_t owner;
	struct version *version;
	struct bundle *bundle; /* NULL while it is only on disk */
	struct stored *stored; /* NULL for none; the bundle may have been written since */
	uint64_t charge;
	struct account *publisher;   /* of this version, who is charged for it */
	struct record *record;       /* in the catalogue, if there is one */
	struct ephemeral *ephemeral; /* NULL for a name that stays */
	char chars[];
};

/* A name among those that go with one session. */
struct ephemeral {
	struct table_link link;
	struct table *table;
	uint64_t id;
	struct name *name;
};

struct names {
	struct table table;
	/* A new name starts above this, so that a version never goes back when a name returns. */
	uint64_t highest_deleted_version;
	const struct name *bookmark; /* where the last listing stopped */
	struct lru_link *uses;       /* of the versions that have memory or a file to give up */
};

struct publication {
	struct version *version; /* from names_make_version(); the caller keeps its reference */
	struct bundle *bundle;   /* at least one of these two */
	struct stored *stored;
	struct account *publisher;
	struct table *ephemerals; /* NULL for a name that stays */

	/* Set by names_prepare(). */
	struct name *target;
	uint64_t charge;
	struct ephemeral *ephemeral;
};

/* NULL if there is none. */
struct name *names_get(const struct names *names, const char *chars);
/* The name whose current version that is, or NULL. */
struct name *names_get_by_version(const struct names *names, const struct version *version);
int names_find(const struct names *names, const char *chars, struct name **namep,
               struct error *error);
/* 0 for an absent name. */
uint64_t names_version(const struct names *names, const char *chars);

/* Only a name's first publisher, or root, may replace or delete it. */
int name_check_owner(const struct version *version, uid_t uid, struct error *error);

/* Whether the owner and the version allow a publish. */
int names_check(const struct names *names, const char *chars, uid_t uid, const uint64_t *if_version,
                struct error *error);
/* The version that a publish by @uid would now make. */
int names_make_version(const struct names *names, const char *chars, uid_t uid, const char *source,
                       struct version **versionp, struct error *error);
/*
 * Does all that can fail. The bundle is sealed. Commit or abandon it before anything else happens.
 */
int names_prepare(struct names *names, struct publication *publication, struct error *error);
void names_commit(struct names *names, const struct publication *publication);
void names_abandon(struct names *names, const struct publication *publication);

void names_remove(struct names *names, struct name *name);

/* Changes where the current version is. It takes references of its own. */
void names_place(struct names *names, struct name *name, struct bundle *bundle,
                 struct stored *stored);
enum tier name_tier(const struct name *name);
/* "disk", or the device of its largest storage. */
struct text name_tier_text(const struct name *name);
uint64_t name_count_bytes(const struct name *name);
