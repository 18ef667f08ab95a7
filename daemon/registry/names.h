/* The names that all users share. Each points at a bundle. A zeroed set is empty. */
#pragma once

#include "daemon/registry/bundle.h"
#include "daemon/registry/edition.h"

struct name {
	struct table_link link;
	uint64_t id; /* rises in the table's order */
	uid_t owner;
	struct edition *edition;
	struct bundle *bundle;
	struct name **ephemerals; /* its publisher's list, if it is on one */
	struct name *prev, *next;
	char chars[];
};

struct names {
	struct table table;
	/* A new name starts above this, so that a version never goes back when a name returns. */
	uint64_t highest_deleted_version;
};

struct publication {
	const char *name;
	struct bundle *bundle;
	uid_t uid;
	const uint64_t *if_version; /* 0 for "absent" */
	struct name **ephemerals;   /* NULL for a name that stays */
};

int names_find(const struct names *names, const char *chars, struct name **namep,
               struct error *error);
/* 0 for an absent name. */
uint64_t names_version(const struct names *names, const char *chars);

/* Seals the bundle. Only a name's first publisher, or root, may replace or delete it. */
int names_publish(struct names *names, const struct publication *publication, uint64_t *version,
                  struct error *error);
int names_unpublish(struct names *names, const char *chars, uid_t uid, struct error *error);
void names_remove(struct names *names, struct name *name);

void names_deinit(struct names *names);
