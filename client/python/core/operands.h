/* Operands, each a tensor's id or an Array. */
#pragma once

#include "client/python/core/core.h"

struct operands {
	tcopy_operand *list;
	size_t count;
};

/* Give it to PyMem_Free(). */
const tcopy_array *array_new(PyObject *object);

/* It needs operands_deinit() even if this fails. */
bool operands_init(struct operands *operands, PyObject *list);
void operands_deinit(struct operands *operands);
