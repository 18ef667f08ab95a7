/*
 * A caller's copies, checked, with all that they need in order to run later or on another
 * thread.
 */
#pragma once

#include "client/copy/pair.h"
#include "src/device/backend.h"

struct copy_list {
	tcopy_client *client;
	bool reshape;
	struct pair *pairs;
	size_t n_pairs;
	bool has_arrays;

	/* Set by copy_list_close(). */
	uint64_t *storages; /* they may repeat */
	size_t n_storages;
	struct marker **markers; /* in the caller's streams: the copy list starts after them all */
	size_t n_markers;
	void *stream; /* as given */

	/* Set by the router. */
	enum route {
		ROUTE_DAEMON,
		ROUTE_HERE,   /* on this process's threads, or on the library's own stream */
		ROUTE_STREAM, /* in the caller's own */
	} route;              /* of the pairs between tensors */
	bool is_queued;       /* there, and not known to be done; the marker is behind it */
};

/* Then the daemon cannot order it among the copies that it has been sent. */
static inline bool copy_list_runs_here(const struct copy_list *copies)
{
	return copies->has_arrays || copies->route != ROUTE_DAEMON;
}

/* It needs copy_list_deinit() even if this fails. */
int copy_list_init(struct copy_list *copies, tcopy_client *client, size_t max_pairs, bool reshape,
                   struct error *error);
/* Takes the pair's ends, even if it refuses them. */
int copy_list_add(struct copy_list *copies, struct pair *pair, struct error *error);
/* After the last pair. @stream is as in tcopy_copy_options. */
int copy_list_close(struct copy_list *copies, void *stream, struct error *error);

/* Lets go of all but the list of storages. Takes the client's lock, unless that was done before. */
void copy_list_release(struct copy_list *copies);
void copy_list_deinit(struct copy_list *copies);
