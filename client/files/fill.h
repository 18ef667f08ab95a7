/*
 * Moves a checkpoint's bytes into its tensors. Several threads each take the next few megabytes,
 * so that one reads while another waits for the disk, a conversion or a GPU. Bytes that the host
 * keeps as they are go straight into place. The others are read into staging tensors, and the
 * daemon copies them from there, so that this process needs no driver. A pipe has one thread.
 */
#pragma once

#include "client/files/checkpoint.h"
#include "client/files/fingerprints.h"

struct fill {
	tcopy_client *client;
	const struct checkpoint *checkpoint;
	bool to_host;
	size_t *order; /* the indexes of the tensors to fill, in the order of their files */
	size_t n_ordered;
	tcopy_entry *entries; /* by index; each has its stored one's strides and `cast_to` */
	struct fingerprints *fingerprints; /* for the tensors that may be tied */
	struct meter *meter;
};

int fill_run(const struct fill *fill, struct error *error);
