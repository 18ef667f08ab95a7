/*
 * The cache of mapped segments. An import is a lease from the daemon. One that nobody uses is kept
 * for a moment, because importing costs milliseconds on a GPU, and page faults on the host.
 */
#pragma once

#include "client/objects/handle.h"

struct import_key {
	uint64_t segment;
	uint64_t writable;
};

struct import {
	struct table_link link;
	struct import_key key;
	struct memory memory;
	uint64_t first_handle; /* of the connection that gave the lease */
	bool is_own;           /* memory that this process lent, and has no need to map */
	/*
	 * Copy-on-write, and never cached. Only the bytes from begin to end of the segment are
	 * mapped.
	 */
	bool is_private;
	uint64_t begin, end;
	unsigned n_users;
	struct idle_link idle;
};

/* Maps the segment under @handle, which has one. Put the import back before the handle. */
int import_get(tcopy_client *client, const struct handle *handle, struct import **importp,
               struct error *error);
/* Maps a private import that the caller has filled in, for the segment under @handle. */
int import_map_private(tcopy_client *client, const struct handle *handle, struct import *import,
                       struct error *error);
void import_put(tcopy_client *client, struct import *import);

/* These need the client's lock. The segment under @handle, if it is mapped. Else NULL. */
struct import *import_find_locked(tcopy_client *client, const struct handle *handle);
/* Takes a use of one that was found. */
void import_use_locked(tcopy_client *client, struct import *import);
/* Notes a use of a segment that is not mapped. Says if an import would have served twice by now. */
bool import_note_use_locked(tcopy_client *client, const struct handle *handle, int64_t time_ns);

/*
 * The GPU on which this process may have queued work on the tensor, as it has that mapped, or NULL.
 * With the client's lock held.
 */
struct device *import_find_gpu_locked(tcopy_client *client, const struct handle *handle);

/* Tells this process from all others, whatever their namespaces. */
uint64_t import_process_mark(void);

/* Drops the idle imports that are recalled, old or too many. */
void imports_tidy(tcopy_client *client);
void imports_drop_idle(tcopy_client *client);
/* Drops them too, and from now on each import goes with its last user. */
void imports_stop_caching(tcopy_client *client);
