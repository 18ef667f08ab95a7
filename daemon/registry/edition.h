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
	char name[];
};

int edition_new(const char *name, uint64_t version, struct edition **editionp, struct error *error);
/* Both accept NULL. */
struct edition *edition_ref(struct edition *edition);
void edition_unref(struct edition *edition);
