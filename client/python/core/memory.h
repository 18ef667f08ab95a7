/* Memory: a mapped tensor, from which every export is made. */
#pragma once

#include "client/python/core/core.h"

struct memory {
	PyObject object;
	tcopy_mapping *mapping; /* NULL before it is mapped, and once a capsule has taken it */
	Py_buffer view;         /* with everything that a consumer can ask for */
	bool is_of_frame;       /* unmapping it is too quick to let the GIL go for */
	char format[4];
	Py_ssize_t shape[TCOPY_MAX_RANK], strides[TCOPY_MAX_RANK];
};

/* Python must not see it before memory_take_mapping(). */
struct memory *memory_new(const tcopy_tensor_info *info, const char *format);
void memory_take_mapping(struct memory *memory, tcopy_mapping *mapping);
/* Both of those, for a tensor. */
struct memory *memory_map(struct call *call, tcopy_client *client, tcopy_tensor tensor,
                          const tcopy_tensor_info *info, const char *format);
/* Borrowed. Fails unless @object is a Memory that has its mapping. */
struct memory *memory_from(PyObject *object);
