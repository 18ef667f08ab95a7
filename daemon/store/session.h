/*
 * One client, as the store sees it: who it is, and what it holds. A closed session stays until its
 * running work has finished, its tokens hold nothing and, if it left segments mapped or tokens that
 * outlast it, its process has gone. Whatever grows with its holdings is a chore.
 */
#pragma once

#include "daemon/memory/leaseholder.h"
#include "daemon/store/store.h"

#define COMMAND_SIZE 65

struct session {
	struct table_link link;
	uint64_t id;
	struct store *store;
	struct credentials peer;
	char command[COMMAND_SIZE]; /* as the client says: any UTF-8 */
	struct account *account;
	enum {
		SESSION_OPEN,
		SESSION_CLOSED, /* its process may live */
		SESSION_GONE,
	} state;

	struct handles handles;
	struct leaseholder leaseholder;
	struct sender sender;
	struct waits waits;
	struct table ephemerals; /* its names that go with it */
	struct loan *loans;
	struct progress *errands; /* slow work that is cancelled when it closes */

	unsigned n_holds;
	unsigned n_clonings; /* to or from it; its handles stay until these are done */
	/* The owner's. It may free the session, once that is unused. */
	void (*review)(struct session *session);

	struct chore closing, clearing, exit;
	bool has_no_mappings;
	struct table_cursor exit_cursor;
	uint64_t exit_min_ttl_ms;
};

/*
 * Set the peer and the callbacks first, and zero the rest. It needs session_deinit() even if this
 * fails.
 */
int session_init(struct session *session, struct store *store, struct error *error);
void session_deinit(struct session *session);

/* Work that outlives its request holds the session. Releasing may free it. */
void session_hold(struct session *session);
void session_release(struct session *session);

static inline bool session_is_open(const struct session *session)
{
	return session->state == SESSION_OPEN;
}

/*
 * Ends its ephemeral names, and then its watches and locks. Returns false if the turn's credit ends
 * first.
 */
bool session_end_presence(struct session *session);

/* The caller of these four holds the session. */
void session_close(struct session *session);
/* Whether a closed one has anything that depends on its process. */
bool session_awaits_exit(const struct session *session);
/* For a closed one whose mappings have gone, or will never be known to. */
void session_end_leases(struct session *session, bool has_no_mappings);
/* Nothing more will be known of its process. */
void session_end(struct session *session, bool is_dead);

bool session_is_unused(const struct session *session);
