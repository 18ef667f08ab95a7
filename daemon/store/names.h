/* The names that all users share. Each points at a bundle. A zeroed set is empty. */
#pragma once

#include "daemon/store/bundle.h"
#include "daemon/store/version.h"

struct name {
	struct table_link link;
	uint64_t id; /* rises in the table's order */
	uid_t owner;
	struct version *version;
	struct bundle *bundle;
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
};

struct publication {
	const char *name;
	struct bundle *bundle;
	struct account *publisher;
	const char *source, *first_source; /* the second counts only for a new name */
	const uint64_t *if_version;        /* 0 for "absent" */
	struct table *ephemerals;          /* NULL for a name that stays */

	/* Set by names_prepare(). */
	struct name *target;
	struct version *version;
	struct ephemeral *ephemeral;
};

int names_find(const struct names *names, const char *chars, struct name **namep,
               struct error *error);
/* 0 for an absent name. */
uint64_t names_version(const struct names *names, const char *chars);

/* Only a name's first publisher, or root, may replace or delete it. */
int name_check_owner(const struct version *version, uid_t uid, struct error *error);

/* Whether the owner and the version allow a publish. */
int names_check(const struct names *names, const char *chars, uid_t uid, const uint64_t *if_version,
                struct error *error);
/*
 * Does all that can fail. The bundle is sealed. Commit or abandon it before anything else happens.
 */
int names_prepare(struct names *names, struct publication *publication, struct error *error);
void names_commit(const struct publication *publication);
void names_abandon(struct names *names, const struct publication *publication);

void names_remove(struct names *names, struct name *name);
