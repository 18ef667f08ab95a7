/*
 * Moves a checkpoint's bytes into its tensors. Several threads each take the next few megabytes,
 * so that one reads while another waits for the disk, a conversion or a GPU. Bytes that the host
 * keeps as they are go straight into place. The others are read into staging tensors, and the
 * daemon copies them from there, so that this process needs no CUDA.
 */
#pragma once

#include "client/formats/checkpoint.h"

struct fill {
	tcopy_client *client;
	const struct checkpoint *checkpoint;
	bool to_host;
	tcopy_dtype dtype; /* for the floating tensors, unless it is TCOPY_SAME_DTYPE */
	size_t *order;     /* the indexes of the tensors to fill, in the order of their files */
	size_t n_ordered;
	tcopy_entry *entries; /* by index; each tensor has the strides of its stored one */
	struct meter *meter;
};

enum dtype fill_dtype(const struct fill *fill, const struct stored_tensor *stored);

int fill_run(const struct fill *fill, struct error *error);
