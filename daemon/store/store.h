/*
 * All that clients share: names, tokens, waits and channels. It knows nothing of sockets or
 * messages, and belongs to the event thread. Each change to a name is reported, as a value, to the
 * journal before it takes effect, and to watchers after.
 */
#pragma once

#include "daemon/store/channels.h"
#include "daemon/store/names.h"
#include "daemon/store/tokens.h"
#include "daemon/store/waits.h"

struct name_change {
	struct name *name;
	const struct version *version; /* the new one; NULL if the name is deleted */
	struct record *record;         /* that the journal has prepared for it */
};

/* What lets names outlive the daemon. */
struct journal {
	/* Starts to keep a sealed bundle, which outlives the record. That may be NULL. */
	int (*prepare)(struct journal *journal, struct bundle *bundle, bool is_ephemeral,
	               struct record **recordp, struct error *error);
	/* Done, now or later, once all that was prepared is kept. */
	void (*await)(struct journal *journal, struct waiter *waiter);
	/* If it succeeds, the name has the record. A deletion cannot fail. */
	int (*apply)(struct journal *journal, const struct name_change *change,
	             struct error *error);
	/* For a record that no name has got. */
	void (*discard)(struct journal *journal, struct record *record);
};

struct store {
	struct chores chores;
	struct bundles bundles;
	struct accounts accounts;
	struct table sessions; /* in the order of their ids */
	size_t n_open_sessions;
	struct names names;
	struct tokens tokens;
	struct wait_queues queues;
	struct channels channels;
	struct survey *surveys;  /* the first is under way */
	struct journal *journal; /* the owner's to set */
};

/* It needs store_deinit() even if this fails. */
int store_init(struct store *store, struct event_base *base, struct error *error);
/* Runs the event loop until no chore and no bundle's job is left. */
void store_settle(struct store *store);
/* No session, name, token or channel may be left. */
void store_deinit(struct store *store);

/* With no check of who asks. */
void store_delete_name(struct store *store, struct name *name);
int store_unpublish(struct store *store, const char *name, const struct credentials *user,
                    struct error *error);
/* What opening a name gives @user. It borrows from the name. */
int store_open(const struct store *store, const char *name, const struct credentials *user,
               bool writable, uint64_t newer_than, struct grant *grant, struct error *error);
