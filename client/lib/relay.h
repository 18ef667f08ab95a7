/*
 * Copies between the caller's host memory and GPU tensors, with no CUDA in this process. The data
 * is packed into the two halves of a host tensor: this process works on one while the daemon copies
 * the other.
 */
#pragma once

#include "client/lib/copy_request.h"
#include "client/lib/import.h"

struct relay_slot {
	struct copy_request request;
	int64_t n_bytes; /* packed so far */
	struct exchange exchange;
	bool in_flight;
	struct arena arena;
	struct unpacking *unpackings; /* for when the daemon has filled the slot */
};

/* Set the first two, and zero the rest. */
struct relay {
	tcopy_client *client;
	int64_t n_bytes_expected; /* at least the sum of relay_bytes() over all that is added */

	struct handle *staging;
	struct import *import;
	bool to_gpu;
	int64_t slot_bytes;
	unsigned n_slots, current;
	struct relay_slot slots[2];
};

/* The room that so many elements take. */
int64_t relay_bytes(int64_t n_elements, enum dtype dst, enum dtype src);

/* Makes the staging, if any is expected. It needs relay_deinit() even if this fails. */
int relay_start(struct relay *relay, struct error *error);

/*
 * In @plan the tensor's side is on remote_gpu, and its address counts from its storage's start. A
 * source on the host has been read when this returns.
 */
int relay_add(struct relay *relay, uint64_t tensor, const struct plan *plan, struct error *error);
/* Returns when all that was added is done. More may be added afterwards. */
int relay_finish(struct relay *relay, struct error *error);
/* Waits for what the daemon is still doing, and unpacks none of it. */
void relay_deinit(struct relay *relay);
