/*
 * All that clients share: names, tokens, waits and channels. It knows nothing of sockets or
 * messages, and belongs to the event thread. Each change to a name is reported, as a value, to the
 * journal before it takes effect, and to watchers after.
 */
#pragma once

#include "daemon/store/channels.h"
#include "daemon/store/names.h"
#include "daemon/store/tokens.h"
#include "daemon/store/turns.h"
#include "daemon/store/waits.h"

struct name_change {
	struct name *name;
	const struct version *version; /* NULL if the name is deleted */
	struct record *record;         /* that the journal has prepared for it, or the name's own */
	const struct stored *stored;
};

/* What lets names outlive the daemon. */
struct journal {
	/* Starts to keep a sealed bundle, which outlives the record. Either may be NULL. */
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
	struct wait_queues arrivals; /* of opens, until their names are at home */
	struct turns turns;
	struct channels channels;
	struct survey *surveys; /* the first is under way */

	/* The owner's to set. */
	struct journal *journal;
	struct devices *devices;
	struct folder *folder;       /* NULL if there is no disk tier */
	struct event *writer_review; /* a timer, for versions that may be written; or NULL */
};

/* It needs store_deinit() even if this fails. */
int store_init(struct store *store, struct event_base *base, struct error *error);
/* Runs the event loop until no chore and no bundle's job is left. */
void store_settle(struct store *store);
/* No session, name, token or channel may be left. */
void store_deinit(struct store *store);

/* These check nothing, and touch no file. */

/* Points the name at a new version. If it succeeds, the name has @record. */
int store_publish(struct store *store, struct publication *publication, struct record *record,
                  struct error *error);
/* Changes where its version is, or what else the journal has of it. @record is as above. */
int store_revise(struct store *store, struct name *name, struct bundle *bundle,
                 struct record *record, struct stored *stored, struct error *error);
void store_delete_name(struct store *store, struct name *name);

/* A name whose file cannot be read is not absent, and its error says so. */
int store_find(const struct store *store, const char *name, struct name **namep,
               struct error *error);
/* Refuses what needs a disk tier, if there is none. */
int store_check_folder(const struct store *store, struct error *error);
/* Whether the modes of its memory let @user in, wherever it is. */
int name_check_access(const struct name *name, const struct credentials *user, bool writable,
                      struct error *error);

/*
 * What opening a name gives @user. It borrows from the name. Returns 1, and gives nothing, if the
 * name must first be brought home.
 */
int store_open(struct store *store, const char *name, const struct credentials *user, bool writable,
               uint64_t newer_than, struct grant *grant, struct error *error);

/* For a version that is about to get a writer: sets may_be_written, if that matters for it. */
void store_expect_writer(struct store *store, struct version *version, const struct bundle *bundle);
