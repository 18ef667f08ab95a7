/* The version that a receiver builds: new storages for what it lacks, and its stock for the rest.
 */
#pragma once

#include "client/transfer/stock.h"

/* A zeroed one needs no deinit. Until it is published, only this client's handles hold it. */
struct arrival {
	struct parts parts;   /* those that are new have tensors, which it owns */
	tcopy_entry *entries; /* the offer's, in order */
	tcopy_tensor *views;  /* owned too */
	size_t n_views;
	tcopy_bundle *bundle; /* in place of those tensors, once it is assembled */
};

/* Makes and maps all the memory, and every tensor. It needs arrival_deinit() even if this fails. */
int arrival_init(struct arrival *arrival, tcopy_client *client, const struct offer *offer,
                 const struct stock *stock, const struct destination *destination,
                 struct error *error);
void arrival_deinit(struct arrival *arrival);

/* Makes the bundle, unless it has, and lets that alone hold the tensors. It changes no part. */
int arrival_assemble(struct arrival *arrival, const struct offer *offer, struct error *error);
