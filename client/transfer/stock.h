/*
 * What a receiver has already: those storages of its own version that the offered one can keep. A
 * storage is kept only for the same keys with the same layouts, and only if it is where a new one
 * would be made, so that the result is the same as if all had been sent.
 */
#pragma once

#include "client/transfer/offer.h"

/* Where a receiver makes storages. */
struct destination {
	struct device_id for_host, for_gpus; /* by where the source has them */
	unsigned mode;
};

static inline struct device_id destination_of(const struct destination *destination,
                                              const struct offer *offer, size_t part)
{
	struct device_id from = entry_device(&offer->manifest, offer->parts.items[part].entry);

	return device_id_is_host(&from) ? destination->for_host : destination->for_gpus;
}

/* A zeroed one needs no deinit. Its lists have an item for each of the offer's parts. */
struct stock {
	tcopy_bundle *bundle; /* NULL if there is none to keep anything of */
	struct parts parts;
	uint8_t *is_alike;     /* as far as is known: at a glance, and then by the digests */
	tcopy_digest *digests; /* once they have been worked out */
};

/* It needs stock_deinit() even if this fails. A name that does not open has nothing to keep. */
int stock_init(struct stock *stock, tcopy_client *client, const char *name,
               const struct offer *offer, const struct destination *destination,
               struct error *error);
void stock_deinit(struct stock *stock);
/* Lets its version go, and still says which parts are alike. */
void stock_close(struct stock *stock);

/* Does nothing the second time. */
int stock_digest(struct stock *stock, const struct offer *offer, struct error *error);
/* After this, what is alike is the same. @digests are the source's. */
int stock_compare(struct stock *stock, const struct offer *offer, const tcopy_digest *digests,
                  struct error *error);

/* After that: whether its version has the offer's bytes, order of keys and metadata. */
bool stock_is_whole(const struct stock *stock, const struct offer *offer);

/* After that: opens it writable, as a version made of its tensors must be, or else closes it. */
int stock_reopen(struct stock *stock, struct error *error);
