/*
 * Plain arrays: NumPy's and PyTorch's own classes, on the host, with a common dtype and no lazy
 * flag. They are most of what is passed, and are read here with no Python. Whatever is not plain,
 * mistakes included, is left to the package, which also has the words for what is wrong.
 */
#pragma once

#include "client/python/core/dlpack.h"

#define PLAIN_MAX_RANK 8

struct plain_dtype {
	tcopy_dtype dtype;
	uint8_t dl_code, dl_bits;
	const char *format; /* of the buffer protocol, or NULL */
};

struct plain {
	tcopy_array array;
	int64_t shape[PLAIN_MAX_RANK], strides[PLAIN_MAX_RANK];
	PyObject *storage; /* a PyTorch tensor's */
	Py_buffer view;    /* or else a NumPy array's */
};

/* If it is plain, its memory stays until plain_deinit(). It raises only the likes of Ctrl-C. */
bool plain_init(struct plain *plain, PyObject *object, bool is_written);
void plain_deinit(struct plain *plain);

/* These give NULL, with no exception, if there is none. */
const struct plain_dtype *plain_dtype_of(const tcopy_tensor_info *info);
const struct dl_exchange *plain_torch_exchange(void);
