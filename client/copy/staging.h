/*
 * A host tensor through which the daemon copies for this process, which then needs no GPU driver.
 * Loads and copies with the caller's memory both use it. Pieces are packed into a slot, and one
 * request copies them all. With two slots, this process works on one while the daemon copies the
 * other. One thread uses a staging at a time.
 */
#pragma once

#include "client/copy/copy_request.h"
#include "client/memory/import.h"
#include "src/copy/crossing.h"

#define STAGING_MAX_SLOTS 2
/* As storages are, so that the daemon can fill neighbouring tensors with one transfer. */
#define STAGING_ALIGNMENT 256

/* The copy of a downloaded piece from its slot to the caller's memory. */
struct unpacking {
	struct plan plan;
	struct unpacking *prev, *next;
};

struct staging_slot {
	struct copy_request request;
	int64_t n_bytes; /* taken so far */
	struct exchange exchange;
	bool is_in_flight;
	struct arena arena;
	struct unpacking *unpackings; /* for when the daemon has filled the slot */
};

/* A zeroed one has no slots, and can be finished and deinitialised. */
struct staging_tensor {
	tcopy_client *client;
	struct handle *handle;
	struct import *import;
	bool is_uploading;
	int64_t slot_bytes;
	unsigned n_slots, current;
	struct staging_slot slots[STAGING_MAX_SLOTS];
};

/* How much of a slot a piece takes. */
static inline int64_t staging_room(int64_t n_bytes)
{
	return (int64_t)align_up(n_bytes, STAGING_ALIGNMENT);
}

/* It is pinned only if the driver allows. It needs staging_deinit() even if this fails. */
int staging_init(struct staging_tensor *staging, tcopy_client *client, unsigned n_slots,
                 int64_t slot_bytes, bool pinned, struct error *error);

/*
 * These add a piece, which must fit in a slot. On the side of @tensor, a plan's address counts from
 * the start of the storage. The other side is the crossing's buffer, and gets its address here.
 *
 * An upload reads only the crossing's drain and n_bytes. The caller then writes the buffer at
 * crossing->host, before its next call here. A download is drained by staging_finish() at the
 * latest.
 */
int staging_upload(struct staging_tensor *staging, uint64_t tensor, struct crossing *crossing,
                   struct error *error);
int staging_download(struct staging_tensor *staging, uint64_t tensor, struct crossing *crossing,
                     struct error *error);

/* Returns when all that was added is done. More may be added afterwards. */
int staging_finish(struct staging_tensor *staging, struct error *error);
/* Waits for what the daemon is still doing. It sends nothing more, and drains nothing. */
void staging_deinit(struct staging_tensor *staging);
