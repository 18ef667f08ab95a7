/* Putting, for an update. */
#pragma once

#include "client/objects/handle.h"
#include "src/manifest/manifest.h"

/* The tensors that the results take after, wherever the options are silent. */
struct put_precedents {
	const struct manifest *base;
	struct handle **replaced; /* for each input, or NULL */
	struct handle *largest;   /* says where the other inputs go; may be NULL */
	bool are_writable;        /* then so is each result */
};

/* Where a new storage goes. It is compared as bytes. */
struct put_place {
	struct device_id device;
	uint32_t mode, sharing, pinned;
};

/* Where a tensor's successor goes. */
struct put_place put_place_like(const struct handle *precedent);

/* As tcopy_put(), with checked arguments. @precedents may be NULL. */
int put_all(tcopy_client *client, const tcopy_operand *inputs, size_t n_inputs,
            const tcopy_put_options *options, const struct put_precedents *precedents,
            tcopy_tensor *tensors, struct error *error);
