/* Makes a .npy header of version 1, which every reader knows and every shape of tcopy's fits. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/files/npy.h"
#include "client/files/safetensors.h"

#define PREFIX_BYTES (NPY_MAGIC_BYTES + 4)
#define DATA_ALIGNMENT 64
#define MAX_HEADER_BYTES 1024

static const char *way_out(enum dtype dtype)
{
	if (dtype == DTYPE_COMPLEX32)
		return "convert it to complex64";
	if (dtype_kind(dtype) == DTYPE_KIND_FLOAT)
		return "save it as .safetensors, or convert it to float32";
	return safetensors_dtype_name(dtype) ? "save it as .safetensors"
	                                     : "reinterpret it as uint8";
}

/* Gives the length. */
static int print_dict(char *dict, const struct layout *layout)
{
	int length = sprintf(dict, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
	                     dtype_size(layout->dtype) > 1 ? '<' : '|',
	                     npy_dtype_code(layout->dtype));

	for (unsigned i = 0; i < layout->rank; i++)
		length += sprintf(dict + length, "%s%" PRId64, i ? ", " : "", layout->shape[i]);
	return length + sprintf(dict + length, "%s), }", layout->rank == 1 ? "," : "");
}

int npy_lay_out(struct contents *contents, struct header *header, struct error *error)
{
	struct stored_tensor *tensor = contents->tensors;
	size_t n_used, n_bytes;
	struct layout layout;
	char *bytes;

	if (contents->n_tensors != 1)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "a .npy file holds one tensor, not %zu: choose one by its key, or "
		                 "save them as .safetensors",
		                 contents->n_tensors);
	layout_unpack(&tensor->layout, tensor->dims, &layout);
	if (!npy_dtype_code(layout.dtype))
		return error_set(error, ERROR_UNSUPPORTED, ".npy has no name for %s: %s",
		                 dtype_name(layout.dtype), way_out(layout.dtype));
	bytes = malloc(MAX_HEADER_BYTES);
	if (!bytes)
		return error_no_memory(error);

	n_used = PREFIX_BYTES + print_dict(bytes + PREFIX_BYTES, &layout);
	n_bytes = align_up(n_used + 1, DATA_ALIGNMENT);
	memset(bytes + n_used, ' ', n_bytes - n_used);
	bytes[n_bytes - 1] = '\n';

	memcpy(bytes, NPY_MAGIC "\1\0", NPY_MAGIC_BYTES + 2);
	bytes[PREFIX_BYTES - 2] = (char)((n_bytes - PREFIX_BYTES) & 0xff);
	bytes[PREFIX_BYTES - 1] = (char)((n_bytes - PREFIX_BYTES) >> 8);

	tensor->position = (int64_t)n_bytes;
	*header = (struct header){ bytes, n_bytes };
	return 0;
}
