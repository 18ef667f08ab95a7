/*
 * One version of a name. Whatever is reached through the name refers to it, so that it is known
 * who still holds which version.
 */
#pragma once

#include <stdbool.h>

#include "src/base/error.h"

struct edition {
	uint64_t n_refs;
	uint64_t id;
	uint64_t version;
	bool superseded; /* or deleted */
	uint64_t walk;   /* the last that met it */
	struct edition *next_met;
	/* Where it was loaded from, and where the name's first version was. Either may be empty. */
	const char *source, *first_source;
	char name[];
};

int edition_new(const char *name, uint64_t version, const char *source, const char *first_source,
                struct edition **editionp, struct error *error);
/* Both accept NULL. */
struct edition *edition_ref(struct edition *edition);
void edition_unref(struct edition *edition);
