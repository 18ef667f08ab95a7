/*
 * A lease says that a client has a segment mapped. A segment's free parts are reused or discarded
 * only while all who map it are known, and so are known to touch only the storages that they hold.
 *
 * On the host there is also proof that needs no daemon. Each descriptor that a client is given has
 * an open-file lock on the byte whose number is its lease's mark, an id from when that began. The
 * lock goes with the last mapping of that descriptor, in whichever process.
 */
#pragma once

#include "daemon/memory/heap.h"

/* A copy of the descriptor that a holder was last given, for a segment that it maps many times. */
struct last_export {
	struct lease *lease; /* NULL for none */
	bool writable;
	struct memory_export export;
};

struct leaseholder {
	struct table leases;
	struct table_cursor unsuspected;
	struct last_export last_export;
	/* Asks for a lease back. NULL once the holder's connection has closed. */
	void (*recall)(struct leaseholder *holder, uint64_t segment_id);
};

struct lease {
	struct table_link link;
	struct leaseholder *holder;
	struct segment *segment;
	uint64_t count;
	uint64_t mark; /* a forked child's lease has its parent's */
	bool writable;
	bool recalled;
	bool is_suspect;
	struct lease *prev, *next; /* of the segment */
};

/* A holder may take a lease many times, and returns it as often. @fd is about to go to it. */
int lease_take(struct leaseholder *holder, struct segment *segment, int fd, bool writable,
               struct error *error);
/* For a holder that has no lease on that segment. */
int lease_copy(struct leaseholder *holder, const struct lease *original, struct error *error);
/* For a holder that has died: whether a child that no lease stands for has its mapping. */
bool lease_has_unknown_heir(const struct lease *lease);
void lease_free(struct lease *lease);
void leaseholder_forget_export(struct leaseholder *holder);

/* Asks for an empty segment's leases back. Ends those that need not be waited for, or else all. */
void leases_recall(struct segment *segment, bool ends_all);

/* Whoever has it mapped now may use any part of it, for as long as that mapping lasts. */
void segment_doubt_users(struct segment *segment);

bool segment_users_are_known(const struct segment *segment);
/* The same, after looking whether the mappings in doubt have gone. */
bool segment_prove_users(struct segment *segment);
