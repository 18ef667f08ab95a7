/*
 * A client, inside. It is freed with its last reference: the user's, a mapping's, a bundle's or a
 * fence's. Its lock may be held while taking the link's, never the other way round, and never while
 * waiting.
 */
#pragma once

#include "client/lib/api.h"
#include "client/lib/link.h"

/* So many asynchronous copies can wait for streams without holding up the others. */
#define CLIENT_MAX_RUNNERS 16

struct tcopy_client {
	tcopy_client *prev, *next; /* of this process */
	atomic_uint n_refs;
	struct link link;
	struct device *host;
	atomic_bool has_presence; /* it may have locks or ephemeral names */

	bool daemon_ordinals;

	pthread_mutex_t lock; /* for the rest */
	tcopy_lock *locks;
	struct table handles;
	struct table imports;
	struct import *idle_imports; /* the oldest first */
	size_t n_idle_imports;
	bool is_disconnected; /* then no import stays idle */

	/* Asynchronous copies, each list in the order of their calls. */
	tcopy_fence *sent_fences, *deferred_fences;
	uint64_t n_fences, n_inherited_fences;
	pthread_cond_t fences_changed;
	pthread_t runners[CLIENT_MAX_RUNNERS];
	unsigned n_runners, n_idle_runners;
	atomic_bool runners_are_stopping;

	/* The janitor sends deletes that no request follows, and drops idle imports. */
	pthread_t janitor;
	pthread_cond_t janitor_wanted;
	bool has_janitor; /* it starts with the first chore */
	bool has_chores;
	bool stopping;
};

/* Tries once to connect, and waits for the daemon's welcome. */
int client_new(const tcopy_connect_options *options, tcopy_client **clientp, struct error *error);
tcopy_client *client_ref(tcopy_client *client);
void client_unref(tcopy_client *client);

/* With the lock held. */
void client_wake_janitor(tcopy_client *client);
/* Without it. */
void client_stop_janitor(tcopy_client *client);
