/* What a file holds, whatever its format: row-major, little-endian tensors, and metadata. */
#pragma once

#include <tcopy.h>

#include "src/tensor/layout.h"

struct stored_tensor {
	char *key;
	struct packed_layout layout;
	int64_t *dims;
	int64_t position; /* of its first byte in the file */
	int64_t n_bytes;
};

/* Owns everything that it points to. */
struct contents {
	struct stored_tensor *tensors;
	size_t n_tensors;
	tcopy_metadatum *metadata;
	size_t n_metadata;
};

/* Makes room for all that will be added. */
int contents_init(struct contents *contents, size_t max_tensors, size_t max_metadata,
                  struct error *error);
void contents_deinit(struct contents *contents);

/* These copy their arguments, and refuse text that a bundle cannot hold. @layout is row-major. */
int contents_add_tensor(struct contents *contents, const char *key, const struct layout *layout,
                        int64_t position, struct error *error);
int contents_add_metadatum(struct contents *contents, const char *key, const char *value,
                           struct error *error);

/* The tensors' indexes in the order of their bytes in the file. The caller frees them. */
int contents_file_order(const struct contents *contents, size_t **orderp, struct error *error);
