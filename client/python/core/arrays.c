/* A bundle as a dict of arrays. In Python, this loop would cost more than the arrays do. */
#include "client/python/core/core.h"

struct conversion {
	tcopy_client *client;
	PyObject *prepare;
	PyObject *exports; /* by kind: what @prepare gave */
	PyObject *arrays;  /* by elements */
};

/* Its first part is equal for tensors of one kind, and all of it for the very same elements. */
struct mark {
	int32_t dtype;
	bool conjugate, negate, writable, is_on_host;
	uint64_t storage_id;
	int64_t offset;
	int64_t dims[2 * TCOPY_MAX_RANK];
};

/* Borrowed, or NULL with an exception. If @cache lacks @key, @make(@argument) becomes its value. */
static PyObject *find_or_make(PyObject *cache, PyObject *key, PyObject *make, PyObject *argument)
{
	PyObject *value = key && make ? PyDict_GetItemWithError(cache, key) : NULL;
	int r;

	if (value || PyErr_Occurred())
		return value;
	value = PyObject_CallFunctionObjArgs(make, argument, NULL);
	r = value ? PyDict_SetItem(cache, key, value) : -1;
	Py_XDECREF(value);
	return r < 0 ? NULL : value;
}

/* Borrowed. */
static PyObject *array_of(const struct conversion *conversion, PyObject *handle)
{
	PyObject *kind, *elements, *array;
	tcopy_tensor_info info;
	tcopy_tensor tensor;
	struct mark mark;

	info.size = sizeof(info);
	if (!to_tensor(handle, &tensor) ||
	    !succeeded(tcopy_describe(conversion->client, tensor, &info)))
		return NULL;

	mark.dtype = info.dtype;
	mark.conjugate = info.conjugate;
	mark.negate = info.negate;
	mark.writable = info.writable;
	mark.is_on_host = strcmp(info.device, "cpu") == 0;
	mark.storage_id = info.storage_id;
	mark.offset = info.offset;
	for (int i = 0; i < info.rank; i++) {
		mark.dims[2 * i] = info.shape[i];
		mark.dims[2 * i + 1] = info.strides[i];
	}

	kind = mark.is_on_host
	               ? PyBytes_FromStringAndSize((char *)&mark, offsetof(struct mark, storage_id))
	               : Py_BuildValue("y#s", &mark, offsetof(struct mark, storage_id),
	                               info.device);
	elements = PyBytes_FromStringAndSize((char *)&mark,
	                                     (char *)&mark.dims[2 * info.rank] - (char *)&mark);
	array = find_or_make(conversion->arrays, elements,
	                     find_or_make(conversion->exports, kind, conversion->prepare, handle),
	                     handle);
	Py_XDECREF(kind);
	Py_XDECREF(elements);
	return array;
}

FUNCTION(export_all)
{
	PyObject *handles, *result, *key, *handle;
	struct conversion conversion;
	Py_ssize_t position = 0;

	if (!PyArg_ParseTuple(args, "O&O!O", to_client, &conversion.client, &PyDict_Type, &handles,
	                      &conversion.prepare))
		return NULL;

	conversion.exports = PyDict_New();
	conversion.arrays = PyDict_New();
	result = conversion.exports && conversion.arrays ? PyDict_New() : NULL;
	while (result && PyDict_Next(handles, &position, &key, &handle)) {
		PyObject *array = array_of(&conversion, handle);

		if (!array || PyDict_SetItem(result, key, array) < 0)
			Py_CLEAR(result);
	}
	Py_XDECREF(conversion.exports);
	Py_XDECREF(conversion.arrays);
	return result;
}

PyMethodDef array_functions[] = { ROW(export_all), { 0 } };
