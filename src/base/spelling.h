/* Finds the word that a user probably meant, with bounded effort. */
#pragma once

#include "src/base/text.h"

struct spelling {
	const char *typed;
	const char *nearest; /* one of the candidates, or NULL */
	size_t length, n_edits;
	int64_t n_steps_left;
};

struct spelling spelling_begin(const char *typed);
/* The candidate must outlive the search. Returns false once no more are worth trying. */
bool spelling_consider(struct spelling *spelling, const char *candidate);
/* "; did you mean 'x'?", or nothing. */
struct text spelling_hint(const struct spelling *spelling);
