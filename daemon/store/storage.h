/*
 * A refcounted range of a segment. It is all that the daemon keeps for a published tensor, beside
 * its manifest.
 */
#pragma once

#include "daemon/memory/heap.h"

struct storage {
	uint64_t id;
	uint64_t n_bytes;
	struct range range;
	uint32_t n_refs;      /* of tensors' holders, and of bundles' entries */
	uint32_t move_mark;   /* scratch space for daemon/copy/moves.c */
	uint32_t survey;      /* the mark of the last survey that counted this storage */
	uint32_t n_refs_seen; /* the references that this survey has found */
	/* The event thread's, which workers may read. */
	_Atomic uint32_t n_writers;  /* writable handles, and copies into it */
	_Atomic uint32_t last_write; /* the epoch in which one last ended */
};

/* How many of each there are. A bundle's entry counts as a tensor. */
struct census {
	size_t n_storages, n_tensors;
};

extern struct census census;

/* It does not keep its storage. */
struct storage_watcher {
	struct table_link link;
	struct storage *storage;
	void (*on_gone)(struct storage_watcher *watcher); /* it has been removed by then */
};

/* A storage may have several. */
int storage_watcher_add(struct storage_watcher *watcher, struct error *error);
void storage_watcher_remove(struct storage_watcher *watcher);

/* Takes @range, even if it fails. The caller has the one reference. */
int storage_new(uint64_t id, struct range range, uint64_t n_bytes, struct storage **storagep,
                struct error *error);
void storage_unref(struct storage *storage);

static inline struct storage *storage_ref(struct storage *storage)
{
	storage->n_refs++;
	return storage;
}

/* Begins an epoch, and gives its number, which is never 0. */
uint32_t storages_new_epoch(void);
/* For each writer that begins (1) or ends (-1). */
void storage_count_writer(struct storage *storage, int change);

/* Whether it has had no writer that the daemon knows of since @epoch began. */
static inline bool storage_is_unwritten_since(const struct storage *storage, uint32_t epoch)
{
	return storage->n_writers == 0 && storage->last_write < epoch;
}

static inline struct heap *storage_heap(const struct storage *storage)
{
	return storage->range.segment->heap;
}

/* Refuses borrowed memory whose lender has gone. */
int segment_check_lender(const struct segment *segment, struct error *error);
/* The same, and memory whose mode does not let @user in. */
int segment_check_access(const struct segment *segment, const struct credentials *user,
                         bool writable, struct error *error);
/* Refuses elements that are outside the storage, or misaligned, as a borrowed one's may be. */
int storage_check_view(const struct storage *storage, const struct layout *view,
                       struct error *error);
