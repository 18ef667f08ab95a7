/*
 * The safetensors format: the header's length as 8 little-endian bytes, the header as a JSON
 * object, and then the tensors' bytes, which must cover the rest of the file exactly once.
 */
#pragma once

#include "client/files/format.h"

#define SAFETENSORS_LENGTH_BYTES 8
#define SAFETENSORS_MAX_HEADER_BYTES 100000000
#define SAFETENSORS_METADATA_KEY "__metadata__"

/* The operations of struct format. */
int safetensors_list(struct input *input, struct contents *contents, struct error *error);
int safetensors_lay_out(struct contents *contents, struct header *header, struct error *error);

/* NULL and DTYPE_NONE where the other side has no such dtype. */
const char *safetensors_dtype_name(enum dtype dtype);
enum dtype safetensors_dtype_from_name(const char *name);

/* How many of a header's values, along the last dimension, make one of tcopy's elements. */
int64_t safetensors_dtype_packing(enum dtype dtype);

/* Whether a JSON object opens where the header would. */
bool safetensors_has_header(const struct input_start *start);
