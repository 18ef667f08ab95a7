#include "client/python/core/operands.h"

struct array {
	tcopy_array array;
	int64_t dims[];
};

const tcopy_array *array_new(PyObject *object)
{
	tcopy_array fields = { .size = sizeof(fields) };
	struct dims shape, strides = { 0 };
	PyObject *owner, *writable, *stream;
	int conjugate, negate;
	struct array *array;
	size_t n_dims;

	if (!PyArg_ParseTuple(object, "OO&O&O&O&sOOpp", &owner, to_address, &fields.data, to_dtype,
	                      &fields.dtype, to_dims, &shape, to_dims, &strides, &fields.device,
	                      &writable, &stream, &conjugate, &negate))
		return NULL;

	n_dims = Py_MIN(shape.count, TCOPY_MAX_RANK);
	array = PyMem_Malloc(sizeof(*array) + 2 * n_dims * sizeof(int64_t));
	if (!array) {
		PyErr_NoMemory();
		return NULL;
	}

	fields.rank = shape.count;
	fields.shape = memcpy(array->dims, shape.room, n_dims * sizeof(int64_t));
	if (strides.values)
		fields.strides = memcpy(array->dims + n_dims, strides.room,
		                        n_dims * sizeof(int64_t));
	fields.conjugate = conjugate;
	fields.negate = negate;
	array->array = fields;
	return &array->array;
}

void operands_deinit(struct operands *operands)
{
	for (size_t i = 0; i < operands->count; i++)
		PyMem_Free((void *)operands->list[i].array);
	PyMem_Free(operands->list);
}

bool operands_init(struct operands *operands, PyObject *list)
{
	operands->list = allocate_for(list, sizeof(tcopy_operand), &operands->count);
	for (size_t i = 0; i < operands->count && !PyErr_Occurred(); i++) {
		PyObject *object = PyList_GetItem(list, (Py_ssize_t)i);

		if (PyLong_Check(object))
			to_tensor(object, &operands->list[i].tensor);
		else
			operands->list[i].array = array_new(object);
	}
	return !PyErr_Occurred();
}

bool put_options_init(struct put_options *chosen, PyObject *tuple)
{
	tcopy_put_options *options = &chosen->options;
	int pinned, floating_only, keep_strides;
	PyObject *key_list, *patterns;

	*chosen = (struct put_options){ .options.size = sizeof(*options) };
	if (!PyArg_ParseTuple(tuple, "(zIi)pO&piO&OOp", &options->device, &options->mode,
	                      &options->sharing, &pinned, to_dtype, &options->dtype, &floating_only,
	                      &options->copying, to_address, &options->stream, &key_list, &patterns,
	                      &keep_strides) ||
	    !texts_init(&chosen->keys, key_list) || !texts_init(&chosen->keep, patterns))
		return false;

	options->pinned = pinned;
	options->floating_only = floating_only;
	options->keep_strides = keep_strides;
	options->keys = chosen->keys.items;
	options->keep = chosen->keep.items;
	options->n_keep = chosen->keep.count;
	return true;
}

void put_options_deinit(struct put_options *chosen)
{
	PyMem_Free((void *)chosen->keep.items);
	PyMem_Free((void *)chosen->keys.items);
}
