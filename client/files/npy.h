/*
 * NumPy's format: a magic string, a version, the header's length, the header as a Python dict, and
 * then one array's bytes.
 */
#pragma once

#include "client/files/format.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_MAGIC_BYTES 6

bool npy_has_magic(const struct input_start *start);

/* The operations of struct format. */
int npy_list(struct input *input, struct contents *contents, struct error *error);
int npy_lay_out(struct contents *contents, struct header *header, struct error *error);

/*
 * A code is as "f4" or "f", with no byte order. NULL and DTYPE_NONE where the other side has none.
 */
const char *npy_dtype_code(enum dtype dtype);
enum dtype npy_dtype_from_code(const char *code);
/* A name is as "float32" or "double", and takes no byte order. */
enum dtype npy_dtype_from_name(const char *name);
