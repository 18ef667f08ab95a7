/* What files hold, whatever their format: dense tensors, and metadata. */
#pragma once

#include <tcopy.h>

#include "client/files/keys.h"
#include "src/base/text.h"
#include "src/tensor/layout.h"

/* With the buffers of a load, this keeps it under 256 MiB. */
#define CONTENTS_MAX_BYTES (200 * MIB)

/* For a file that is not what it claims to be. */
#define damaged(error, ...) error_set(error, ERROR_INVALID_ARGUMENT, __VA_ARGS__)

struct stored_tensor {
	char *key;
	struct packed_layout layout;
	int64_t *dims;
	int64_t position; /* of its first byte in the file */
	int64_t n_bytes;
	uint32_t file;      /* which of a checkpoint's */
	uint32_t twin;      /* the tensor whose storage it shares: usually itself */
	enum dtype cast_to; /* the dtype that a load gives it */
	bool big_endian;
	bool may_be_tied; /* in a pipe, whose bytes have yet to tell */
};

/* Owns everything that it points to. Zeroed, it is empty. */
struct contents {
	struct stored_tensor *tensors;
	size_t n_tensors;
	tcopy_metadatum *metadata;
	size_t n_metadata;
	void *metadata_keys;   /* a tree of tsearch()'s */
	int64_t charged_bytes; /* of this process's memory */
};

void contents_deinit(struct contents *contents);

/* Counts memory that describing the contents takes, and refuses more than CONTENTS_MAX_BYTES. */
int contents_charge(struct contents *contents, size_t n_bytes, struct error *error);

/* That refusal. Always fails. */
static inline int contents_refuse_more(struct error *error)
{
	return error_set(
		error, ERROR_LIMIT,
		"it has so many tensors, or so much text, that listing them takes over the "
		"limit of %s of memory",
		text_size(CONTENTS_MAX_BYTES).chars);
}

/* These copy their arguments, and refuse text that a bundle cannot hold. @layout is dense. */
int contents_add_tensor(struct contents *contents, const char *key, const struct layout *layout,
                        int64_t position, struct error *error);
int contents_add_metadatum(struct contents *contents, const char *key, const char *value,
                           struct error *error);
/* Takes a key that is there already too. Call contents_settle_metadata() after the last. */
int contents_append_metadatum(struct contents *contents, const char *key, const char *value,
                              struct error *error);
int contents_set_layout(struct contents *contents, struct stored_tensor *tensor,
                        const struct layout *layout, struct error *error);

bool contents_has_metadatum(const struct contents *contents, const char *key);
/* Leaves each repeated key in its first place, with its last value, as Python's dicts do. */
int contents_settle_metadata(struct contents *contents, struct error *error);

/* Finds the tensors by their keys. Fails if two have the same. */
int contents_index_tensors(struct contents *contents, struct keys *keys, struct error *error);
/* Fails if two tensors have the same key. */
int contents_check_keys(struct contents *contents, struct error *error);

/* Moves the metadata that @contents lack to them, leaving @from fit only to be deinitialised. */
int contents_merge_metadata(struct contents *contents, struct contents *from, struct error *error);

/* The tensors' indexes in the order of their bytes in the files. The caller frees them. */
int contents_file_order(const struct contents *contents, size_t **orderp, struct error *error);
