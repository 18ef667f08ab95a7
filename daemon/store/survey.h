/*
 * Counts what each session holds, as a chore. It marks the storages that it meets, so surveys run
 * one at a time. What changes while a large session is counted may be counted either way.
 */
#pragma once

#include "daemon/store/session.h"

#define HOLDINGS_MAX_VERSIONS 512

struct holdings {
	uint64_t n_bytes;           /* that its handles, tokens and ephemeral names hold */
	uint64_t n_exclusive_bytes; /* that only references which end with the client hold */
	uint64_t n_token_bytes;
	uint64_t n_parked_bytes;
	uint64_t n_stranded_bytes; /* free, and reserved only for its mappings */
	size_t n_versions;
	/* The first so many of those that are superseded, and of the others. */
	struct version *listed[2][HOLDINGS_MAX_VERSIONS];
	size_t n_listed[2];
};

enum {
	HOLDINGS_SUPERSEDED,
	HOLDINGS_CURRENT,
};

/* The caller sets the first part, zeroes the rest, and keeps it until done is called. */
struct survey {
	const struct device *device; /* if it is set, only its memory counts */
	uint64_t first_id;           /* of a session */
	/* For each session that is open or holds something. Returns whether to go on. */
	bool (*visit)(struct survey *survey, const struct session *session,
	              const struct holdings *holdings);
	/* Called now or later. @next_id is that of the first session that was left out, or 0. */
	void (*done)(struct survey *survey, uint64_t next_id);
	bool tokens_end; /* unread tokens count as ending with their sender */

	bool bundle_ends; /* the bundle in hand goes with the session */
	struct store *store;
	struct chore chore;
	struct table_cursor sessions;
	struct session *session;
	uint32_t mark;
	enum survey_stage {
		SURVEY_PARKED,
		SURVEY_TOKENS,
		SURVEY_HANDLES,
		SURVEY_NAMES,
		SURVEY_END
	} stage;
	struct table_cursor items;
	struct bundle *bundle; /* whose entries are being counted */
	size_t n_entries_left;
	struct holdings holdings;
	struct survey *prev, *next;
};

void survey_start(struct survey *survey, struct store *store);
