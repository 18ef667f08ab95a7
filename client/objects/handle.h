/*
 * The client's record of each handle that it holds at the daemon. The table has one reference and
 * each user another; the daemon is told when the last goes. What it describes never changes.
 */
#pragma once

#include "client/link/client.h"

struct handle {
	struct table_link link;
	uint64_t id;
	uint64_t bundle; /* the handle that it was taken from, or 0 */
	unsigned n_refs;
	uint64_t n_retains;    /* the deletes that it outlasts */
	tcopy_mapping *parked; /* changed under both the mappings' lock and the client's */
	bool is_bundle;        /* then nothing below is set */

	bool writable, pinned, borrowed, dormant;
	struct device_id device;
	enum sharing sharing;
	uint64_t storage, storage_bytes;
	uint64_t segment, segment_offset;
	uint32_t owner, group, mode;
	struct packed_layout layout;
	int64_t dims[];
};

/* These take the daemon's handle, even if they fail. */
int handle_add_tensor(tcopy_client *client, const Tcopy__Tensor *message, tcopy_tensor *tensor,
                      struct error *error);
int handle_add_bundle(tcopy_client *client, uint64_t id, struct error *error);
/* For one from handle_new(), or NULL if that failed. */
int handle_add(tcopy_client *client, uint64_t id, struct handle *handle, tcopy_tensor *tensor,
               struct error *error);

/* All but the layout, for handle_new(). */
int handle_read_fields(const Tcopy__Tensor *message, struct handle *fields, struct error *error);

/* One that is in no table yet, with one reference. NULL if there is no memory. */
struct handle *handle_new(const struct handle *fields, const struct layout *layout,
                          struct error *error);

/* For the library's own use: a handle that is in no table, so that the user cannot delete it. */
int handle_new_hidden(tcopy_client *client, const Tcopy__Tensor *message, struct handle **handlep,
                      struct error *error);

/* Asks the daemon whether a borrowed tensor's lender is still there. Others need no asking. */
int handle_check_lender(tcopy_client *client, const struct handle *handle, struct error *error);
/* Leaves the Inspection in the exchange. */
int handle_inspect(tcopy_client *client, const struct handle *handle, struct exchange *exchange,
                   struct error *error);

/* With the client's lock held. NULL if there is no such tensor. */
struct handle *handle_find_locked(tcopy_client *client, tcopy_tensor tensor);
/* Checks the client too. Give the reference back with handle_put(). */
int handle_get(tcopy_client *client, tcopy_tensor tensor, struct handle **handlep,
               struct error *error);
void handle_put(tcopy_client *client, struct handle *handle);

/* The daemon is told when the reference of the @parked mapping is the last. NULL is none. */
void handle_set_parked(tcopy_client *client, struct handle *handle, tcopy_mapping *parked);

/* Makes the handle outlast one more delete. */
int handle_retain(tcopy_client *client, tcopy_tensor tensor, struct error *error);
/* Drops the table's reference, or a retain. */
int handle_delete(tcopy_client *client, uint64_t id, struct error *error);
void handles_delete_all(tcopy_client *client);

/* The id that the daemon gave out: its own, or its bundle's. It tells which daemon that was. */
static inline uint64_t handle_origin(const struct handle *handle)
{
	return handle->bundle ? handle->bundle : handle->id;
}

void handle_get_layout(const struct handle *handle, struct layout *layout);
/* Where its first element is in its segment. */
uint64_t handle_byte_offset(const struct handle *handle);
