/* Operands, each a tensor's id or an Array, and the options of a put. */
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

struct put_options {
	tcopy_put_options options;
	struct texts keys, keep;
};

/* From a tuple. The keys are None, or one for each input. It needs a deinit even if this fails. */
bool put_options_init(struct put_options *chosen, PyObject *tuple);
void put_options_deinit(struct put_options *chosen);
