/* The names that all users share. Each points at a bundle. A zeroed set is empty. */
#pragma once

#include "daemon/registry/bundle.h"

struct name {
	struct table_link link;
	uint64_t id; /* rises in the table's order */
	uid_t owner;
	uint64_t version;
	struct bundle *bundle;
	char chars[];
};

struct names {
	struct table table;
	/* A new name starts above this, so that a version never goes back when a name returns. */
	uint64_t highest_deleted_version;
};

int names_find(const struct names *names, const char *chars, struct name **namep,
               struct error *error);

/* Seals @bundle. Only a name's first publisher, or root, may replace or delete it. */
int names_publish(struct names *names, const char *chars, struct bundle *bundle, uid_t uid,
                  uint64_t *version, struct error *error);
int names_unpublish(struct names *names, const char *chars, uid_t uid, struct error *error);

void names_deinit(struct names *names);
