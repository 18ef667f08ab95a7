/*
 * One publish of a name. Whatever is reached through the name refers to it, so that it is known who
 * still holds which version.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/error.h"

struct version {
	uint64_t n_refs;
	uint64_t id; /* tells it from an equal number, after names were lost in a restart */
	uint64_t number;
	uid_t owner;     /* of the name */
	bool superseded; /* or deleted */
	uint32_t survey; /* the mark of the last survey that counted this version */
	/* Where it was loaded from, and where the name's first version was. Either may be empty. */
	const char *source, *first_source;
	char name[];
};

int version_new(const char *name, uint64_t number, const char *source, const char *first_source,
                struct version **versionp, struct error *error);
/* Both accept NULL. */
struct version *version_ref(struct version *version);
void version_unref(struct version *version);
