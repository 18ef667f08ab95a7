/*
 * A client, inside. It is freed with its last reference: the user's, a mapping's, a bundle's or a
 * fence's. Its lock may be held while taking the link's, never the other way round, and never while
 * waiting.
 */
#pragma once

#include <tcopy.h>

#include "client/link/janitor.h"
#include "client/link/releases.h"
#include "client/link/request.h"
#include "client/link/traffic.h"
#include "src/copy/order.h"

/* So many asynchronous copies can wait for streams without holding up the others. */
#define CLIENT_MAX_RUNNERS 16

/* The place of an import among those that nobody uses. */
struct idle_link {
	int64_t since_ms;
	struct idle_link *prev, *next;
};

/* So many segments that copies used, but that are not mapped, are remembered. */
#define CLIENT_MAX_USES 32

struct segment_use {
	uint64_t segment;
	int64_t first_ns; /* of a run of uses, each soon after the one before */
	int64_t last_ns;
};

/* What a client has to do for its mapped memory. Both are called with no lock held. */
struct client_hooks {
	int (*before_request)(struct error *error); /* it may refuse the request */
	void (*tidy)(tcopy_client *client);         /* on each tick of the janitor */
};

/* Asynchronous copies that are not known to be done. A zeroed one is empty. */
struct fence_queue {
	tcopy_fence *fences; /* the oldest first */
	struct order order;  /* of their tickets */
};

struct tcopy_client {
	tcopy_client *prev, *next; /* of this process */
	atomic_uint n_refs;
	atomic_bool has_presence; /* it may have locks or ephemeral names */
	atomic_bool has_left;
	bool daemon_ordinals;
	struct link link;
	struct device *host;
	struct client_hooks hooks;
	struct alarm *leave_alarms; /* under the link's lock; they ring once it has left */

	pthread_mutex_t lock; /* for the rest */
	tcopy_lock *locks;
	struct table handles;
	struct table imports;
	struct idle_link *idle_imports; /* the oldest first */
	size_t n_idle_imports;
	struct segment_use uses[CLIENT_MAX_USES];
	atomic_size_t n_leases; /* of all imports, private ones too */
	bool is_disconnected;   /* then no import stays idle */

	struct fence_queue sent;     /* to the daemon */
	struct fence_queue deferred; /* to the runners */
	uint64_t n_fences, n_inherited_fences;
	pthread_cond_t fences_changed;
	pthread_t runners[CLIENT_MAX_RUNNERS];
	unsigned n_runners, n_idle_runners;
	atomic_bool runners_are_stopping;

	/* The janitor sends deletes that no request follows, and drops idle imports. */
	struct janitor janitor;
};

/* Tries once to connect, and waits for the daemon's welcome. */
int client_new(const tcopy_connect_options *options, struct client_hooks hooks,
               tcopy_client **clientp, struct error *error);
tcopy_client *client_ref(tcopy_client *client);
void client_unref(tcopy_client *client);

/* The list of this process's clients. While it is locked, none is made or freed. */
void clients_lock(void);
void clients_unlock(void);
tcopy_client *clients_first(void);
